package objstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseLocation(t *testing.T) {
	for url, want := range map[string]location{
		"file://./data":         {scheme: "file", directory: "./data"},
		" FILE:///a b/100%\r\n": {scheme: "file", directory: "/a b/100%"},
		"s3://orders":           {scheme: "s3", bucket: "orders"},
		"s3://orders/a/b/?sse=aes256&checksum=MD5": {scheme: "s3", bucket: "orders", prefix: "a/b/", sse: sseS3, md5: true},
		"minio://[::1]:9000/orders/mq?insecure=true": {
			scheme: "minio", host: "[::1]:9000", bucket: "orders", prefix: "mq/", insecure: true,
		},
	} {
		if got, err := parseLocation(url); err != nil || got != want {
			t.Errorf("%q = %+v, %v; want %+v", url, got, err, want)
		}
	}
}

var badURLs = map[string]string{
	"./data":                                   "no scheme",
	"gs://orders":                              `unknown scheme "gs"`,
	"mem://name":                               "no name",
	"file://":                                  "needs a directory",
	"file://~/data":                            "$HOME",
	"file://data?sse=AES256":                   "no options",
	"s3://":                                    "no bucket",
	"s3://Orders":                              "lower-case",
	"s3://localhost:9000/orders":               "minio://",
	"s3://orders/a/../b":                       "prefix",
	"s3://orders?insecure=true":                "AWS_ENDPOINT_URL",
	"s3://orders?sse=rot13":                    "AES256 or aws:kms",
	"s3://orders?kms-key-id=k":                 "needs sse=aws:kms",
	"s3://orders?checksum=sha1":                "crc32c or md5",
	"s3://orders?sse=AES256&sse=AES256":        "twice",
	"s3://orders?password=SECRET":              `unknown option "password"`,
	"minio:///orders":                          "no server",
	"minio://localhost:9000":                   "no bucket",
	"minio://localhost/orders?insecure=yes":    "true or false",
	"minio://key:SECRET@localhost/orders":      "AWS_SECRET_ACCESS_KEY",
	"minio://key:1/SECRET@localhost/orders":    "AWS_SECRET_ACCESS_KEY",
	"minio://key:SECRET/orders":                "malformed",
	"key:SECRET@minio://localhost:9000/orders": "no scheme",
}

func TestBadURLs(t *testing.T) {
	for url, want := range badURLs {
		_, err := parseLocation(url)
		wantMessage(t, err, want)
		if strings.Contains(err.Error(), "SECRET") && !strings.Contains(err.Error(), "AWS_SECRET") {
			t.Errorf("the error repeats a secret: %v", err)
		}
	}
}

func FuzzParseLocation(f *testing.F) {
	for url := range badURLs {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		if at, err := parseLocation(url); err == nil && !validKey(at.prefix+"head") {
			t.Errorf("%q gave the prefix %q", url, at.prefix)
		}
	})
}

func TestOpenSaysWhatToDo(t *testing.T) {
	host := fakeS3(t, nil)
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, fileMode))
	for _, tc := range []struct{ name, url, unset, want string }{
		{"missing bucket", "s3://absent", "", `create "absent"`},
		{"no region", "s3://" + testBucket, "AWS_REGION AWS_DEFAULT_REGION", "set AWS_REGION"},
		{"no keys for s3", "s3://" + testBucket, "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY", "set AWS_ACCESS_KEY_ID"},
		{"no keys for minio", bucketURL("minio", host, testBucket), "AWS_SECRET_ACCESS_KEY", "set AWS_ACCESS_KEY_ID"},
		{"TLS to a plain server", "minio://" + host + "/" + testBucket, "", "insecure=true"},
		{"not a directory", "file://" + file, "", "cannot keep a store"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for name := range strings.FieldsSeq(tc.unset) {
				t.Setenv(name, "")
			}
			_, err := Open(t.Context(), tc.url)
			wantMessage(t, err, tc.want)
		})
	}
}
