package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// apiFlags say where an operator's command connects, and how it prints.
type apiFlags struct {
	askFlags
	Login loginFlags `embed:""`

	keepAlive bool // for a command of many requests
	client    *http.Client
	base      *url.URL
}

// askFlags are apiFlags without the login.
type askFlags struct {
	JSON bool   `name:"json" help:"Print JSON."`
	URL  string `group:"Connection" name:"url" default:"http://127.0.0.1:8161" placeholder:"URL" help:"The HTTP address of any instance (default http://127.0.0.1:8161)."`
}

// query makes parameters of names and values in turn, and leaves out the empty ones.
func query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

func (f *apiFlags) prepare() error {
	config, err := f.Login.tlsConfig()
	if err != nil {
		return err
	}
	address := strings.TrimSpace(f.URL)
	bare := !strings.Contains(address, "://")
	if bare {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return errors.New("--url must be the HTTP address of an instance, such as http://127.0.0.1:8161")
	}
	if bare && base.Port() == "" {
		base.Host = net.JoinHostPort(base.Hostname(), "8161")
	}
	if config != nil {
		base.Scheme = "https"
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.DisableKeepAlives = config, !f.keepAlive
	transport.MaxIdleConnsPerHost = 32
	// A redirect would turn an order into a GET.
	f.base, f.client = base, &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return nil
}

// open makes a request of /api/v1, and returns the body of a success.
func (f *apiFlags) open(ctx context.Context, method, path string, parameters url.Values, body []byte) (io.ReadCloser, error) {
	response, err := f.ask(ctx, method, path, parameters, body) //nolint:bodyclose // the caller does
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// ask is open for a caller that needs the headers too.
func (f *apiFlags) ask(ctx context.Context, method, path string, parameters url.Values, body []byte) (*http.Response, error) {
	if f.client == nil {
		if err := f.prepare(); err != nil {
			return nil, err
		}
	}
	target := f.base.JoinPath("api/v1", path)
	target.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if user, password := f.Login.credentials(); user != "" {
		request.SetBasicAuth(user, password)
	}
	response, err := f.client.Do(request)
	switch {
	case ctx.Err() != nil && err != nil:
		return nil, errInterrupted
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("nothing listens at %s; start weirmq serve, or give an instance's HTTP address with --url", f.base.Host)
	case err != nil:
		return nil, fmt.Errorf("asking %s: %w", f.base.Host, errors.Unwrap(err))
	case response.StatusCode/100 == 2:
		return response, nil
	}
	defer response.Body.Close()
	var refusal struct{ Error string }
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) != nil || refusal.Error == "" {
		return nil, fmt.Errorf("%s answered %s; is --url the HTTP address of an instance?", f.base.Host, response.Status)
	}
	if response.StatusCode == http.StatusUnauthorized {
		refusal.Error += "; give --user and --password"
	}
	return nil, &apiRefusal{response.StatusCode, refusal.Error}
}

// apiRefusal is an error that the API has answered with.
type apiRefusal struct {
	status int
	text   string
}

func (r *apiRefusal) Error() string { return r.text }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*apiRefusal](err); ok {
		return refusal.status
	}
	return 0
}

// lacks reports whether an older release has refused a parameter that it does not know, and so has done nothing.
func lacks(err error, parameter string) bool {
	return statusOf(err) == http.StatusBadRequest && err.Error() == fmt.Sprintf("this route has no parameter %q", parameter)
}

// call is open for an answer in JSON, which it also returns as it came.
func (f *apiFlags) call(ctx context.Context, method, path string, parameters url.Values, body []byte, into any) (json.RawMessage, error) {
	stream, err := f.open(ctx, method, path, parameters, body)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	answer, err := io.ReadAll(stream)
	if err == nil && into != nil {
		err = json.Unmarshal(answer, into)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the answer of %s: %w", f.base.Host, err)
	}
	return answer, nil
}

func (f *apiFlags) get(ctx context.Context, path string, parameters url.Values, into any) (json.RawMessage, error) {
	return f.call(ctx, http.MethodGet, path, parameters, nil, into)
}

// show prints an answer as it came with --json, and otherwise as the report describes it.
func (f *apiFlags) show(w io.Writer, answer any, describe func(*report)) error {
	if f.JSON {
		return printJSON(w, answer)
	}
	var r report
	describe(&r)
	_, err := io.WriteString(w, r.String())
	return err
}

// listing is what has been read of a paged route.
type listing[T any] struct {
	Total int               `json:"total"`
	Raw   []json.RawMessage `json:"items"`
	// Hidden counts what the user may not read, where a route tells.
	Hidden int `json:"hidden,omitempty"`
	items  []T
}

const apiPage = 1000

// readListing reads up to limit items, or all if that is 0.
func readListing[T any](ctx context.Context, f *apiFlags, path string, parameters url.Values, limit uint) (listing[T], error) {
	all := listing[T]{Raw: []json.RawMessage{}}
	for {
		var page listing[T]
		parameters.Set("offset", strconv.Itoa(len(all.Raw)))
		parameters.Set("limit", strconv.Itoa(pageSize(limit, len(all.Raw))))
		if _, err := f.get(ctx, path, parameters, &page); err != nil {
			return all, err
		}
		all.Total, all.Hidden = page.Total, page.Hidden
		if err := all.add(page.Raw); err != nil || len(page.Raw) == 0 || len(all.Raw) >= all.Total || uint(len(all.Raw)) == limit {
			return all, err
		}
	}
}

func pageSize(limit uint, read int) int {
	if limit == 0 {
		return apiPage
	}
	return int(min(limit-uint(read), apiPage))
}

func (l *listing[T]) add(items []json.RawMessage) error {
	for _, raw := range items {
		var item T
		if err := json.Unmarshal(raw, &item); err != nil {
			return err
		}
		l.Raw, l.items = append(l.Raw, raw), append(l.items, item)
	}
	return nil
}

// tabulate adds the items as a table, or says that there are none.
func (l *listing[T]) tabulate(r *report, noun, heading string, row func(T) []any) {
	if l.Hidden > 0 {
		defer r.line("Left out: %s that you may not read.", count(l.Hidden, noun))
	}
	if len(l.items) == 0 {
		r.line("No %ss%s.", noun, choose(l.Hidden > 0, " that you may read", ""))
		return
	}
	rows := make([][]any, len(l.items))
	for i, item := range l.items {
		rows[i] = row(item)
	}
	r.table(heading, rows)
	if l.Total > len(l.items) {
		r.line("%d of %s; --limit 0 shows all.", len(l.items), count(l.Total, noun))
	}
}

// age is a number of seconds.
type age float64

func (a age) String() string {
	if a <= 0 {
		return ""
	}
	return time.Duration(float64(a) * float64(time.Second)).Round(time.Second).String()
}
