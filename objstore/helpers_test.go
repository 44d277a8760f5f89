package objstore

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/weirmq/weirmq/objstore/storetest"
)

const testBucket = "weirmq-test"

var s3Schemes = []string{"s3", "minio"}

// useEndpoint points both SDKs at a test server and at nothing else.
func useEndpoint(t testing.TB, endpoint string) {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "",
		"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

// fakeS3 starts gofakes3 with testBucket and returns its HOST:PORT. A request
// goes to intercept first, if there is one, and no further if that answers it.
func fakeS3(t *testing.T, intercept func(http.ResponseWriter, *http.Request) (answered bool)) string {
	t.Helper()
	backend := s3mem.New()
	must(t, backend.CreateBucket(testBucket))
	fake := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			fake.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	useEndpoint(t, server.URL)
	return server.Listener.Addr().String()
}

// realMinIO starts MinIO with testBucket and returns its HOST:PORT.
func realMinIO(t testing.TB) string {
	t.Helper()
	server := storetest.MinIO(t)
	useEndpoint(t, "http://"+server.Addr())
	for _, variable := range server.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	open(t, bucketURL("minio", server.Addr(), testBucket)) // makes the bucket
	return server.Addr()
}

func bucketURL(scheme, host, path string, options ...string) string {
	if scheme == "minio" {
		path, options = host+"/"+path, append(options, "insecure=true")
	}
	return scheme + "://" + path + "?" + strings.Join(options, "&")
}

func open(t testing.TB, url string) Store {
	t.Helper()
	store, err := Open(t.Context(), url)
	must(t, err)
	return store
}

func create(t testing.TB, store Store, key, data string) string {
	t.Helper()
	version, err := store.Create(t.Context(), key, []byte(data))
	must(t, err)
	return version
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantMessage(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one that says %q", err, want)
	}
}

func wantUnknownOutcome(t *testing.T, err error) {
	t.Helper()
	if isDefinite(err) || errors.Is(err, ErrShort) {
		t.Fatalf("got the definite answer %v, want an unknown outcome", err)
	}
}

func wantObject(t *testing.T, store Store, key, want string) (version string) {
	t.Helper()
	data, version, err := store.Get(t.Context(), key)
	if err != nil || string(data) != want {
		t.Fatalf("Get(%q) = %.40q, %v; want %.40q", key, data, err, want)
	}
	return version
}

func wantKeys(t *testing.T, store Store, prefix string, want ...string) {
	t.Helper()
	objects, err := collect(store.List(t.Context(), prefix))
	must(t, err)
	var got []string
	for _, object := range objects {
		got = append(got, object.Key)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("List(%q) = %q, want %q", prefix, got, want)
	}
}
