package objstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

var (
	errNoBucket = errors.New("the bucket does not exist")
	errNoETag   = errors.New("the reply has no ETag, so it may not come from an S3-compatible store")
)

// replyError is an error reply from an S3 server, free of either SDK's types.
type replyError struct {
	status        int // 0 for one key of a batch
	code, message string
}

func (e *replyError) Error() string {
	if e.status == 0 {
		return fmt.Sprintf("the store answered %s %q", e.code, e.message)
	}
	return fmt.Sprintf("the store answered %d %s %q", e.status, e.code, e.message)
}

func (e *replyError) isTooLarge() bool {
	return e.status == http.StatusRequestEntityTooLarge || e.code == "EntityTooLarge"
}

// isFull knows quotas by their codes, since MinIO sends its own with a 400 and Ceph with a 403.
func (e *replyError) isFull() bool {
	return e.status == http.StatusInsufficientStorage || strings.HasSuffix(e.code, "QuotaExceeded")
}

// explain turns a client's error into one of this package's, with advice.
func (b *bucket) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	reply, ok := errors.AsType[*replyError](err)
	if !ok {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return errors.New(err.Error()) // keeps the SDK's types from callers
	}
	switch reply.code {
	case "NoSuchKey":
		return ErrNotFound
	case "InvalidRange":
		return ErrShort
	case "NoSuchBucket":
		return fmt.Errorf("%w (%w); create %q or correct the store URL", errNoBucket, reply, b.at.bucket)
	case "SignatureDoesNotMatch":
		return fmt.Errorf("%w: %w; check AWS_SECRET_ACCESS_KEY, and that no proxy changes the path or a header such as Host", ErrDenied, reply)
	case "MissingContentMD5":
		return fmt.Errorf("%w; add checksum=md5 to the store URL", reply)
	case "InvalidAccessKeyId", "InvalidToken", "InvalidTokenId", "ExpiredToken":
		return fmt.Errorf("%w: %w; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN", ErrDenied, reply)
	case "RequestTimeTooSkewed":
		return fmt.Errorf("%w: %w; set this machine's clock", ErrDenied, reply)
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion":
		return fmt.Errorf("%w; set AWS_REGION to the bucket's region", reply)
	case "InvalidObjectState":
		return fmt.Errorf("%w; restore the object from its archive and remove the bucket's lifecycle rule", reply)
	case "NotImplemented":
		return fmt.Errorf("%w; try the store URL with checksum=md5 or without sse, "+
			"and otherwise use a store that supports conditional writes", reply)
	}
	if reply.isTooLarge() {
		return fmt.Errorf("%w: %w; raise the limit on request bodies, which in nginx is client_max_body_size", ErrTooLarge, reply)
	}
	if reply.isFull() {
		return fmt.Errorf("%w: %w; add space or raise the bucket's quota", ErrFull, reply)
	}
	if reply.code == "AccessDenied" || reply.status == http.StatusForbidden || reply.status == http.StatusUnauthorized {
		return fmt.Errorf("%w: %w; the keys need s3:GetObject, s3:PutObject and s3:DeleteObject on %q, and s3:ListBucket",
			ErrDenied, reply, b.at.bucket+"/"+b.at.prefix+"*")
	}
	return reply
}

const (
	// A request may take callTimeout, and timePerMiB more for each MiB.
	callTimeout = 10 * time.Second
	timePerMiB  = 2 * time.Second

	// bytesPerDelete gives a full batch of deletes about 40 s.
	bytesPerDelete = 16 << 10
)

var errTooSlow = fmt.Errorf("the store did not answer in time: %w", context.DeadlineExceeded)

// deadline is a time limit that can move, since the size of a download and
// the number of pages in a listing are known only along the way.
type deadline struct {
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

// abortKey finds, in a call's context, the function that ends the call.
type abortKey struct{}

func withDeadline(ctx context.Context, size int64) (context.Context, deadline) {
	ctx, cancel := context.WithCancelCause(ctx)
	ctx = context.WithValue(ctx, abortKey{}, cancel)
	return ctx, deadline{time.AfterFunc(timeFor(size), func() { cancel(errTooSlow) }), cancel}
}

func timeFor(size int64) time.Duration {
	const largestPutMiB = 5 << 10
	return callTimeout + timePerMiB*time.Duration(min(max(size, 0)>>20, largestPutMiB))
}

func (d deadline) restart(size int64) { d.timer.Reset(timeFor(size)) }

func (d deadline) suspend() { d.timer.Stop() }

func (d deadline) release() {
	d.timer.Stop()
	d.cancel(nil)
}
