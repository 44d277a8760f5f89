package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
)

// pending is a command that runs while the test goes on.
type pending struct {
	out       *output
	typed     io.Writer
	interrupt func()
	exited    chan int
}

func begin(t *testing.T, line string) pending {
	ctx, interrupt := context.WithCancel(t.Context())
	in, typed := io.Pipe()
	p := pending{newOutput(), typed, interrupt, make(chan int, 1)}
	t.Cleanup(func() { typed.Close() })
	go func() { p.exited <- Run(ctx, words(line), Stdio{in, p.out, p.out}) }()
	return p
}

func (p pending) ends(t *testing.T, code int, parts ...string) {
	t.Helper()
	if got := <-p.exited; got != code {
		t.Errorf("exit code %d, want %d", got, code)
	}
	contains(t, p.out.String(), parts...)
}

func TestAChangeSparesWhatCameWhileItAsked(t *testing.T) {
	serveOperators(t)
	run(t, exitOK, "a\nb\n", "send", "q")
	purge := begin(t, "purge q")
	purge.out.await(t, `Delete 2 messages from q\?`)
	run(t, exitOK, "", words("send q late")...)
	fmt.Fprintln(purge.typed, "yes")
	purge.ends(t, exitOK, "Deleted 2 messages.")
	shows(t, words("browse q"), " late\n")
}

// endlessChange is a broker whose one change goes on until it is cancelled.
func endlessChange(t *testing.T) (address string, began <-chan string) {
	ids, cancelled, mux := make(chan string, 1), make(chan struct{}), http.NewServeMux()
	mux.HandleFunc("POST /api/v1/messages/purge", func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("change")
		mux.HandleFunc("GET /api/v1/changes", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"items":[{"id":"other","count":1},{"id":%q,"action":"purge","target":"destination=q","count":7}]}`, id)
		})
		mux.HandleFunc("DELETE /api/v1/changes", func(_ http.ResponseWriter, r *http.Request) {
			if r.FormValue("id") == id {
				close(cancelled)
			}
		})
		ids <- id
		select {
		case <-cancelled:
			fmt.Fprint(w, `{"count":9,"cancelled":true}`)
		case <-r.Context().Done():
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, ids
}

func TestAnInterruptedChangeSaysHowFarItCame(t *testing.T) {
	address, _ := endlessChange(t)
	purge := begin(t, "purge q -y --url "+address)
	purge.out.await(t, "Deleted 7 so far")
	purge.interrupt()
	purge.ends(t, exitFailed, "Deleted 9 messages.", "cancelled before the end")
}

func TestAChangeIsCancelledFromElsewhere(t *testing.T) {
	address, began := endlessChange(t)
	t.Setenv("WEIRMQ_URL", address)
	purge := begin(t, "purge q -y")
	id := <-began
	shows(t, words("changes"), id+" purge", "7 destination=q")
	shows(t, words("cancel "+id), "Cancelled "+id)
	purge.ends(t, exitFailed, "Deleted 9 messages.")
}

func TestChangesWorkWithoutTheParametersThatTheLastReleaseRefuses(t *testing.T) {
	serveOperators(t)
	current := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Getenv("WEIRMQ_URL")})
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, name := range words("dryRun change through entry") {
			if r.URL.Query().Has(name) {
				http.Error(w, fmt.Sprintf(`{"error":"this route has no parameter \"%s\""}`, name), http.StatusBadRequest)
				return
			}
		}
		current.ServeHTTP(w, r)
	}))
	defer older.Close()
	t.Setenv("WEIRMQ_URL", older.URL)
	run(t, exitOK, "a\nb\n", "send", "q")
	fails(t, "purge q --dry-run", "older release")
	fails(t, "delete q --dry-run", "older release")
	out, asked := run(t, exitOK, "yes\n", words("move q r")...)
	contains(t, asked+out, "Move all waiting messages from q to r?", "Moved 2 messages.")
	out, asked = run(t, exitOK, "yes\n", words("delete r")...)
	contains(t, asked+out, "Delete r with all its messages?", "Deleted r.")
}

func TestAnEmptyOrMissingNameNeverMeansAll(t *testing.T) {
	serveOperators(t)
	run(t, exitOK, "", words("send q m")...)
	for line, want := range map[string]string{
		"purge q -y --entry=":      "--entry is empty",
		"purge q -y --entry=first": "entry must be",
		"purge q -y --entry=5":     "no waiting message is entry 5",
		"purge q -y --all-copies":  "needs --id",
		"kick -y":                  "name the connections",
		"kick -y --client-id=":     "--client-id is empty",
		"kick -y --user=":          "--user is empty",
		"kick -y --user=a:secret":  "only logs in",
		"kick -y nobody":           "no open connection matches",
		"pause absent":             "does not exist",
		"cancel absent":            "it may have ended",
	} {
		fails(t, line, want)
	}
	_, refusal := run(t, exitFailed, "", "kick", "-y", "", "--user=ann")
	contains(t, refusal, "id is empty")
	run(t, exitUsage, "", words("delete q -y --scheduled")...)
	run(t, exitUsage, "", words("delete q -y --all-copies")...)
	shows(t, words("browse q"), " m\n")
}

func TestWhichUserLogsInAndWhichIsKicked(t *testing.T) {
	for _, tc := range []struct{ variable, users, password, want string }{
		{"ops:secret", "", "", "ops:secret kicks "},
		{"ops:secret", "bob", "", "ops:secret kicks bob"},
		{"ops", "bob", "secret", "ops:secret kicks bob"},
		{"", "bob", "", ": kicks bob"},
		{"", "ops", "secret", "ops:secret kicks "},
		{"", "ops bob", "secret", "ops:secret kicks bob"},
		{"other:x", "bob ops:secret", "", "ops:secret kicks bob"},
	} {
		t.Setenv("WEIRMQ_USER", tc.variable)
		flags := clientFlags{Users: strings.Fields(tc.users), proofFlags: proofFlags{Password: tc.password}}
		api, parameters, _, err := flags.resolve()
		user, password := api.Login.credentials()
		if got := user + ":" + password + " kicks " + parameters.Get("user"); got != tc.want || err != nil {
			t.Errorf("%+v: %q, %v", tc, got, err)
		}
	}
}
