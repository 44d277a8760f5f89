package objstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"
)

// minioClient serves minio:// with minio-go. It uses the Core calls, which
// make exactly one request: Client.PutObject turns to multipart above 16 MiB
// and loses the condition there.
type minioClient struct {
	core   *minio.Core
	bucket string
	sse    encrypt.ServerSide
}

func openMinIO(ctx context.Context, at location, create bool) (*bucket, error) {
	client, err := newMinIOClient(at)
	if err != nil {
		return nil, err
	}
	b := &bucket{client, at}
	err = b.reach(ctx)
	if create && errors.Is(err, errNoBucket) {
		ctx, cancel := context.WithTimeout(ctx, startTimeout)
		defer cancel()
		if err = persist(ctx, func() error { return b.explain(ctx, client.makeBucket(ctx)) }); err != nil {
			return nil, fmt.Errorf("bucket %q does not exist, so create it or correct the store URL; "+
				"creating it with these keys failed: %w", at.bucket, err)
		}
	}
	if err != nil {
		return nil, b.openError(err, "check that the server runs there, and that the URL has insecure=true only if it speaks plain HTTP")
	}
	return b, nil
}

func newMinIOClient(at location) (minioClient, error) {
	client := minioClient{bucket: at.bucket}
	id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	if id == "" || secret == "" {
		return client, fmt.Errorf("%w: minio:// needs keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", ErrDenied)
	}
	transport, err := minio.DefaultTransport(!at.insecure)
	if err != nil {
		return client, err
	}
	tuneTransport(transport)
	client.core, err = minio.NewCore(at.host, &minio.Options{
		Creds:      credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")),
		Secure:     !at.insecure,
		Region:     os.Getenv("AWS_REGION"), // if empty, the client asks the store
		Transport:  failAtOnce{transport},
		MaxRetries: 1, // counts attempts; 0 would mean 10
	})
	if err != nil {
		return client, fmt.Errorf("store URL: %s", err.Error())
	}
	switch at.sse {
	case sseS3:
		client.sse = encrypt.NewSSE()
	case sseKMS:
		client.sse, err = encrypt.NewSSEKMS(at.kmsKeyID, nil)
	}
	return client, err
}

// failAtOnce ends a call whose connection broke. The SDK would first sleep for
// up to 200 ms, although no attempt follows.
type failAtOnce struct{ http.RoundTripper }

func (t failAtOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if abort, ok := request.Context().Value(abortKey{}).(context.CancelCauseFunc); ok && err != nil {
		abort(err)
	}
	return response, err
}

func (c minioClient) makeBucket(ctx context.Context) error {
	err := c.core.MakeBucket(ctx, c.bucket, minio.MakeBucketOptions{})
	if code := minio.ToErrorResponse(err).Code; code == minio.BucketAlreadyOwnedByYou || code == minio.BucketAlreadyExists {
		return nil // another instance was first
	}
	return minioError(err)
}

func (c minioClient) get(ctx context.Context, key, byteRange string) (download, error) {
	var options minio.GetObjectOptions
	if byteRange != "" {
		options.Set("Range", byteRange)
	}
	body, info, header, err := c.core.GetObject(ctx, c.bucket, key, options)
	if err != nil {
		return download{}, minioError(err)
	}
	return download{body, info.Size, info.ETag, header.Get("Content-Range")}, nil
}

func (c minioClient) put(ctx context.Context, up upload) (string, error) {
	// The signed checksum already covers the body; SHA-256 would triple the cost.
	options := minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: c.sse}
	if up.crc32c != "" {
		options.UserMetadata = map[string]string{"X-Amz-Checksum-Crc32c": up.crc32c}
	}
	if up.ifMatch == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(up.ifMatch)
	}
	info, err := c.core.PutObject(ctx, c.bucket, up.key, bytes.NewReader(up.data), int64(len(up.data)), up.md5, "", options)
	return info.ETag, minioError(err)
}

func (c minioClient) remove(ctx context.Context, keys []string) error {
	objects := func(yield func(minio.ObjectInfo) bool) {
		for _, key := range keys {
			if !yield(minio.ObjectInfo{Key: key}) {
				return
			}
		}
	}
	results, err := c.core.RemoveObjectsWithIter(ctx, c.bucket, objects, minio.RemoveObjectsOptions{})
	if err != nil {
		return minioError(err)
	}
	for result := range results {
		if result.Err != nil && minio.ToErrorResponse(result.Err).Code != minio.NoSuchKey {
			return minioError(result.Err)
		}
	}
	return ctx.Err() // a cancelled iterator just ends
}

func (c minioClient) list(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		options := minio.ListObjectsOptions{Prefix: prefix, Recursive: true, FetchOwner: new(false)}
		for info := range c.core.ListObjectsIter(ctx, c.bucket, options) {
			if !yield(Object{info.Key, info.Size}, minioError(info.Err)) {
				return
			}
		}
		if err := ctx.Err(); err != nil { // a cancelled iterator just ends
			yield(Object{}, err)
		}
	}
}

func (c minioClient) versioning(ctx context.Context) (string, error) {
	versioning, err := c.core.GetBucketVersioning(ctx, c.bucket)
	return versioning.Status, minioError(err)
}

// asksKMSEachTime is false, since only Amazon has bucket keys to advise.
func (minioClient) asksKMSEachTime(context.Context) (bool, error) { return false, nil }

func (c minioClient) lifecycle(ctx context.Context) ([]lifecycleRule, error) {
	configuration, err := c.core.GetBucketLifecycle(ctx, c.bucket)
	if err != nil {
		return nil, minioError(err)
	}
	var rules []lifecycleRule
	for _, r := range configuration.Rules {
		rules = append(rules, lifecycleRule{
			id:       r.ID,
			enabled:  r.Status == "Enabled",
			prefix:   cmp.Or(r.RuleFilter.And.Prefix, r.RuleFilter.Prefix, r.Prefix),
			needsTag: !r.RuleFilter.Tag.IsEmpty() || len(r.RuleFilter.And.Tags) > 0,
			expires:  !r.Expiration.IsDaysNull() || !r.Expiration.IsDateNull() || !r.AllVersionsExpiration.IsNull(),
			archives: !r.Transition.IsNull(),
		})
	}
	return rules, nil
}

func minioError(err error) error {
	reply, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok {
		return err
	}
	// The SDK makes up NoSuchKey for any 404 that is not XML, such as a proxy's.
	if reply.StatusCode == http.StatusNotFound && reply.XMLName.Local == "" {
		return &replyError{reply.StatusCode, "NotFound", "not an S3 reply"}
	}
	return &replyError{reply.StatusCode, reply.Code, reply.Message}
}
