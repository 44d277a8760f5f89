package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestServesOnlyItsFiles(t *testing.T) {
	for _, tc := range []struct {
		path        string
		status      int
		contentType string
	}{
		{"/", http.StatusOK, "text/html"},
		{"/lib/dom.js", http.StatusOK, "text/javascript"},
		{"/css/page.css", http.StatusOK, "text/css"},
		{"/icon.svg", http.StatusOK, "image/svg+xml"},
		{"/console.go", http.StatusNotFound, "text/plain"},
		{"/../console.go", http.StatusNotFound, "text/plain"},
	} {
		w := httptest.NewRecorder()
		Handler().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, tc.path, nil))
		if got := w.Header().Get("Content-Type"); w.Code != tc.status || !strings.HasPrefix(got, tc.contentType) {
			t.Errorf("%s: got %d %s, want %d %s", tc.path, w.Code, got, tc.status, tc.contentType)
		}
		if got := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none';") || strings.Contains(got, "unsafe") {
			t.Errorf("%s: the policy %q is not strict", tc.path, got)
		}
	}
}
