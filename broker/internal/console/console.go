// Package console is the operator's web page. Its files are served as they are
// written, and learn everything from /api/v1.
package console

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var files embed.FS

// policy lets the page use its own files and its own broker, and nothing else.
// With trusted types required and none allowed, the browser refuses to read any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console. It expects to be mounted beside api/v1.
func Handler() http.Handler {
	static, _ := fs.Sub(files, "static") // fails only for a malformed name
	server := http.FileServerFS(static)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache") // an upgrade must not mix old modules with new
		server.ServeHTTP(w, r)
	})
}
