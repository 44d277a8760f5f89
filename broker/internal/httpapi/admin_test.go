package httpapi

import (
	"slices"
	"testing"
)

func TestOnlyAClientsWorkEscapesTheAuditLog(t *testing.T) {
	var unaudited []string
	for _, r := range new(API).routes() {
		if r.change() == "" && r.pattern[:4] != "GET " {
			unaudited = append(unaudited, r.pattern)
		}
	}
	want := []string{
		"DELETE /api/message/{name...}", "POST /api/jolokia/{request...}", "POST /api/message/{name...}",
		"POST /api/v1/explain", "POST /api/v1/leases/{lease}/{verdict}", "POST /api/v1/messages",
	}
	if slices.Sort(unaudited); !slices.Equal(unaudited, want) {
		t.Errorf("these routes need no --admin-group and leave no line: %q", unaudited)
	}
}
