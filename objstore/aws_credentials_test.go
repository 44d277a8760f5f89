package objstore

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/weirmq/weirmq/internal/pause"
)

// handlerClient answers requests inside the process, so that none reaches a network.
type handlerClient http.HandlerFunc

func (h handlerClient) Do(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, r)
	return recorder.Result(), r.Context().Err()
}

func TestHungRenewalStopsNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		r := &renewer{margin: roleMargin, fetch: func(ctx context.Context) (aws.Credentials, error) {
			n := fetches.Add(1)
			if n == 2 {
				<-ctx.Done()
				return aws.Credentials{}, ctx.Err()
			}
			return aws.Credentials{AccessKeyID: fmt.Sprint(n), SecretAccessKey: "s", CanExpire: true, Expires: time.Now().Add(time.Hour)}, nil
		}}
		var keys aws.Credentials
		for range 3600 {
			start := time.Now()
			var err error
			if keys, err = r.Retrieve(t.Context()); err != nil || time.Since(start) > 0 {
				t.Fatalf("a call waited %v and got %v", time.Since(start), err)
			}
			time.Sleep(time.Second)
		}
		if keys.AccessKeyID != "3" || fetches.Load() != 3 {
			t.Errorf("when the first keys expired, %q were in use after %d fetches", keys.AccessKeyID, fetches.Load())
		}
	})
}

// The container's source is the one that does not take the SDK's general HTTP client.
func TestRequestsForKeysUseOurClient(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	useEndpoint(t, server.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_CA_BUNDLE", "")
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", server.URL)
	expires := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	client := handlerClient(reply(200, fmt.Sprintf(`{"AccessKeyId":"a","SecretAccessKey":"s","Token":"t","Expiration":%q}`, expires.Format(time.RFC3339))))
	settings, err := config.LoadDefaultConfig(t.Context(), credentialOptions(client)...)
	must(t, err)
	keys, err := renewRole(settings.Credentials).Retrieve(t.Context())
	if err != nil || !keys.Expires.Equal(expires) || credentialClient().GetTimeout() == 0 {
		t.Errorf("got keys until %v and %v, want them until %v", keys.Expires, err, expires)
	}
}

func TestExpressSessionIsRenewedBehindShortCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sessions atomic.Int32
		client := handlerClient(func(w http.ResponseWriter, r *http.Request) {
			if !r.URL.Query().Has("session") {
				reply(200, "", `ETag: "e"`)(w, r)
			} else if pause.For(r.Context(), time.Second) == nil {
				fmt.Fprintf(w, "<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
					"<SessionToken>%d</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>",
					sessions.Add(1), time.Now().Add(5*time.Minute).UTC().Format(time.RFC3339))
			}
		})
		at := location{bucket: "orders--use1-az4--x-s3"}
		settings := aws.Config{Region: "us-east-1", HTTPClient: client, Credentials: credentials.NewStaticCredentialsProvider("key", "secret", "")}
		store := &bucket{newAWSClient(settings, at), at}
		wantObject(t, store, "a", "")
		for range 30 {
			time.Sleep(10 * time.Second)
			start := time.Now()
			if wantObject(t, store, "a", ""); time.Since(start) > 0 {
				t.Fatalf("a read waited %v for a session", time.Since(start))
			}
		}
		if sessions.Load() != 2 {
			t.Errorf("made %d sessions, want 2", sessions.Load())
		}
	})
}
