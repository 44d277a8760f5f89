package httpapi

import "testing"

func FuzzObjectName(f *testing.F) {
	f.Add(`read/a.*:k=v?\*,*/x!/y`)
	f.Fuzz(func(t *testing.T, path string) {
		for _, part := range splitEscaped(path) {
			if name, err := parseObjectName(part); err == nil && !name.matcher()(name) {
				t.Errorf("%q does not match itself", part)
			}
		}
	})
}
