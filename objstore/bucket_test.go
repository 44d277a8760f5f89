package objstore

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// eachDriver opens both S3 drivers on a server that gives the requests which
// follow Open to answer.
func eachDriver(t *testing.T, options string, answer http.HandlerFunc, test func(*testing.T, Store)) {
	t.Helper()
	for _, scheme := range s3Schemes {
		t.Run(scheme, func(t *testing.T) {
			var opened atomic.Bool
			host := fakeS3(t, func(w http.ResponseWriter, r *http.Request) bool {
				if !opened.Load() {
					return false
				}
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
				answer(w, r)
				return true
			})
			t.Setenv("AWS_MAX_ATTEMPTS", "5")
			store := open(t, bucketURL(scheme, host, testBucket+"/mq", options))
			opened.Store(true)
			test(t, store)
		})
	}
}

func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func errorReply(status int, code string) http.HandlerFunc {
	return reply(status, "<Error><Code>"+code+"</Code><Message>no</Message></Error>")
}

func TestUnclearWriteIsSentOnce(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"conflict":  errorReply(409, "ConditionalRequestConflict"),
		"slow down": errorReply(503, "SlowDown"),
		"no ETag":   reply(200, ""),
		"dropped":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			counted := func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				answer(w, r)
			}
			eachDriver(t, "", counted, func(t *testing.T, store Store) {
				_, err := store.Create(t.Context(), "a", []byte("x"))
				wantUnknownOutcome(t, err)
				if n := requests.Swap(0); n != 1 {
					t.Errorf("sent %d requests", n)
				}
			})
		})
	}
}

func TestBrokenReplyIsNotAnAnswer(t *testing.T) {
	get := func(ctx context.Context, store Store) error {
		_, _, err := store.Get(ctx, "a")
		return err
	}
	getRange := func(ctx context.Context, store Store) error {
		_, err := store.GetRange(ctx, "a", 2, 4)
		return err
	}
	list := func(ctx context.Context, store Store) error {
		_, err := collect(store.List(ctx, ""))
		return err
	}
	remove := func(ctx context.Context, store Store) error { return store.Delete(ctx, "a", "b") }
	const truncated = "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
	for _, tc := range []struct {
		name   string
		call   func(context.Context, Store) error
		answer http.HandlerFunc
	}{
		{"body breaks off", get, reply(200, "01", "Content-Length: 4", `ETag: "e"`)},
		{"range breaks off", getRange, reply(206, "23", "Content-Length: 4", "Content-Range: bytes 2-5/10")},
		{"range ignored", getRange, reply(200, "0123")},
		{"other range", getRange, reply(206, "0123", "Content-Range: bytes 0-3/10")},
		{"404 from a proxy", get, reply(404, "404 page not found")},
		{"listing without a token", list, reply(200, truncated)},
		{"listing without a body", list, reply(200, "")},
		{"one key not deleted", remove, reply(200, "<DeleteResult><Error><Key>b</Key><Code>InternalError</Code></Error></DeleteResult>")},
	} {
		t.Run(tc.name, func(t *testing.T) {
			eachDriver(t, "", tc.answer, func(t *testing.T, store Store) { wantUnknownOutcome(t, tc.call(t.Context(), store)) })
		})
	}
}

func TestErrorReplies(t *testing.T) {
	for _, tc := range []struct {
		status int
		code   string
		want   error
		advice string
	}{
		{404, "NoSuchKey", ErrChanged, "changed"},
		{404, "NoSuchBucket", errNoBucket, "correct the store URL"},
		{403, "AccessDenied", ErrDenied, "s3:PutObject"},
		{400, "ExpiredToken", ErrDenied, "AWS_SESSION_TOKEN"},
		{403, "SignatureDoesNotMatch", ErrDenied, "proxy"},
		{400, "EntityTooLarge", ErrTooLarge, "limit on request bodies"},
		{507, "XMinioStorageFull", ErrFull, "add space"},
		{400, "XMinioAdminBucketQuotaExceeded", ErrFull, "quota"},
		{403, "QuotaExceeded", ErrFull, "quota"},
	} {
		t.Run(tc.code, func(t *testing.T) {
			eachDriver(t, "", errorReply(tc.status, tc.code), func(t *testing.T, store Store) {
				_, err := store.Swap(t.Context(), "head", []byte("x"), "v")
				wantError(t, err, tc.want)
				wantMessage(t, err, tc.advice)
			})
		})
	}
}

func TestOptionsReachTheWire(t *testing.T) {
	for options, want := range map[string]map[string]string{
		"":             {"X-Amz-Checksum-Crc32c": "4waSgw==", "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", "Content-Md5": ""},
		"checksum=md5": {"Content-Md5": "JfnnlDI7RTiF9RgfG2JNCw==", "X-Amz-Checksum-Crc32c": ""},
		"sse=AES256":   {"X-Amz-Server-Side-Encryption": "AES256"},
		"sse=aws:kms&kms-key-id=alias/mq": {
			"X-Amz-Server-Side-Encryption": "aws:kms", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id": "alias/mq",
		},
	} {
		eachDriver(t, options, func(w http.ResponseWriter, r *http.Request) {
			for name, value := range want {
				if got := r.Header.Get(name); got != value {
					t.Errorf("with %q, %s = %q, want %q", options, name, got, value)
				}
			}
			w.Header().Set("ETag", `"e"`)
		}, func(t *testing.T, store Store) { create(t, store, "a", "123456789") })
	}
}

// awaitWarnings keeps a slow machine from passing for a store that will not tell.
func awaitWarnings(t *testing.T) {
	usual := warningsTimeout
	warningsTimeout = time.Minute
	t.Cleanup(func() { warningsTimeout = usual })
}

func TestWarnings(t *testing.T) {
	awaitWarnings(t)
	const expire, archive = "<Expiration><Days>7</Days></Expiration>", "<Transition><Days>7</Days><StorageClass>GLACIER</StorageClass></Transition>"
	var rules strings.Builder
	for _, rule := range [][4]string{
		{"whole", "Enabled", "<Filter></Filter>", expire},
		{"inside", "Enabled", "<Filter><Prefix>mq/shards/</Prefix></Filter>", archive},
		{"elsewhere", "Enabled", "<Filter><Prefix>mq2/</Prefix></Filter>", expire},
		{"old-form", "Enabled", "<Prefix>logs/</Prefix>", expire},
		{"off", "Disabled", "", expire},
		{"tagged", "Enabled", "<Filter><Tag><Key>k</Key><Value>v</Value></Tag></Filter>", expire},
		{"markers", "Enabled", "", "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"},
	} {
		fmt.Fprintf(&rules, "<Rule><ID>%s</ID><Status>%s</Status>%s%s</Rule>", rule[0], rule[1], rule[2], rule[3])
	}
	eachDriver(t, "", func(w http.ResponseWriter, r *http.Request) {
		body := "<LifecycleConfiguration>" + rules.String() + "</LifecycleConfiguration>"
		if r.URL.Query().Has("versioning") {
			body = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
		}
		reply(200, body)(w, r)
	}, func(t *testing.T, store Store) {
		got := Warnings(t.Context(), WithFaults(store, func(Op) Fault { return Fault{} }))
		if len(got) != 3 || !strings.Contains(got[0], "versioning") || !strings.Contains(got[1], `"whole"`) || !strings.Contains(got[2], `"inside"`) {
			t.Errorf("got the warnings %q", got)
		}
	})
	eachDriver(t, "", errorReply(403, "AccessDenied"), func(t *testing.T, store Store) {
		if got := Warnings(t.Context(), store); len(got) > 0 {
			t.Errorf("without the right to ask, got %q", got)
		}
	})
}

type silentClient struct{ s3Client }

func (silentClient) put(ctx context.Context, _ upload) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func TestDeadlineGrowsWithSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for size, want := range map[int]time.Duration{1: 10 * time.Second, 8 << 20: 26 * time.Second} {
			start := time.Now()
			_, err := (&bucket{client: silentClient{}}).Create(t.Context(), "a", make([]byte, size))
			wantError(t, err, context.DeadlineExceeded)
			if got := time.Since(start); got != want {
				t.Errorf("a PUT of %d bytes gave up after %v, want %v", size, got, want)
			}
		}
	})
}

func TestProxyRefusesALargeBody(t *testing.T) {
	eachDriver(t, "", reply(413, "<html><head><title>413 Request Entity Too Large</title></head><hr></html>"), func(t *testing.T, store Store) {
		_, err := store.Create(t.Context(), "a", []byte("x"))
		wantError(t, err, ErrTooLarge)
	})
}

func TestOlderMinIOIsAnsweredWithMD5(t *testing.T) {
	eachDriver(t, "", errorReply(400, "MissingContentMD5"), func(t *testing.T, store Store) {
		wantMessage(t, store.Delete(t.Context(), "a", "b"), "checksum=md5")
	})
}

func TestRequestsSuitProxies(t *testing.T) {
	eachDriver(t, "", func(w http.ResponseWriter, r *http.Request) {
		if signature := r.Header.Get("Authorization"); strings.Contains(signature, "accept-encoding") || r.Header.Get("Expect") != "" {
			t.Errorf("%s has the signature %q, and expects %q", r.Method, signature, r.Header.Get("Expect"))
		}
		w.Header().Set("ETag", `"e"`)
	}, func(t *testing.T, store Store) {
		create(t, store, "a", strings.Repeat("x", 3<<20))
		wantObject(t, store, "a", "")
	})
}

func TestWarningsOfSuspendedVersioningAndKMS(t *testing.T) {
	awaitWarnings(t)
	encryption := func(algorithm string, bucketKey bool) string {
		return fmt.Sprintf("<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault><SSEAlgorithm>%s</SSEAlgorithm>"+
			"</ApplyServerSideEncryptionByDefault><BucketKeyEnabled>%t</BucketKeyEnabled></Rule></ServerSideEncryptionConfiguration>", algorithm, bucketKey)
	}
	for _, tc := range []struct{ scheme, options, setting, body, want string }{
		{"s3", "", "versioning", "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>", "leaves a marker"},
		{"minio", "", "versioning", "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>", "leaves a marker"},
		{"s3", "", "encryption", encryption(sseKMS, false), "Bucket Key"},
		{"s3", "sse=aws:kms", "encryption", encryption(sseS3, false), "Bucket Key"},
		{"s3", "sse=aws:kms", "encryption", encryption(sseKMS, true), ""},
		{"s3", "", "encryption", encryption(sseS3, false), ""},
	} {
		host := fakeS3(t, func(w http.ResponseWriter, r *http.Request) bool {
			asked := r.URL.Query().Has(tc.setting)
			if asked {
				reply(200, tc.body)(w, r)
			}
			return asked
		})
		got := strings.Join(Warnings(t.Context(), open(t, bucketURL(tc.scheme, host, testBucket, tc.options))), "\n")
		if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%s://?%s with %s: got the warnings %q, want %q", tc.scheme, tc.options, tc.body, got, tc.want)
		}
	}
}

func TestExpressTakesNoKMSAlias(t *testing.T) {
	_, err := parseLocation("s3://orders--use1-az4--x-s3?sse=aws:kms&kms-key-id=alias/mq")
	wantMessage(t, err, "no alias")
}
