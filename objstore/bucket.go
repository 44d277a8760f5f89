package objstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
)

const (
	// deleteBatch is the most keys that S3 takes in one request.
	deleteBatch = 1000

	// maxPrealloc is the most memory that a reply's stated length alone can claim.
	maxPrealloc = 64 << 20

	// idleConnections is above the number of requests that a broker has in
	// flight, so that a burst does not end in closing connections.
	idleConnections = 64
)

// s3Client is the part of an SDK that bucket needs. Keys are in full, each
// call makes one attempt, and an error reply comes back as a *replyError.
type s3Client interface {
	// get reads the whole object when byteRange is empty.
	get(ctx context.Context, key, byteRange string) (download, error)
	put(ctx context.Context, upload upload) (etag string, err error)
	remove(ctx context.Context, keys []string) error
	list(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// versioning returns "Enabled", "Suspended" or nothing.
	versioning(ctx context.Context) (string, error)
	// asksKMSEachTime reports whether each read and write is a request to AWS KMS as well.
	asksKMSEachTime(ctx context.Context) (bool, error)
	lifecycle(ctx context.Context) ([]lifecycleRule, error)
}

type download struct {
	body         io.ReadCloser
	size         int64 // of the body; -1 if not stated
	etag         string
	contentRange string
}

type upload struct {
	key         string
	data        []byte
	ifMatch     string // empty means If-None-Match: *
	crc32c, md5 string // base64; exactly one is set
}

// bucket is everything that the two S3 drivers have in common.
type bucket struct {
	client s3Client
	at     location
}

func (b *bucket) Get(ctx context.Context, key string) ([]byte, string, error) {
	ctx, limit := withDeadline(ctx, 0)
	defer limit.release()
	reply, err := b.client.get(ctx, b.at.prefix+key, "")
	if err != nil {
		return nil, "", b.explain(ctx, err)
	}
	defer closeReader(reply.body)
	if reply.etag == "" {
		return nil, "", errNoETag
	}
	limit.restart(reply.size)
	data, err := readBody(reply.body, reply.size)
	if err != nil {
		return nil, "", b.explain(ctx, err)
	}
	return data, reply.etag, nil
}

func (b *bucket) GetRange(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	ctx, limit := withDeadline(ctx, length)
	defer limit.release()
	reply, err := b.client.get(ctx, b.at.prefix+key, fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	defer closeReader(reply.body)

	// Only the store's own word makes a range short. A body that breaks off
	// is a failed request, and must not be taken for a damaged object.
	var first, last int64
	if _, err := fmt.Sscanf(reply.contentRange, "bytes %d-%d/", &first, &last); err != nil || first != offset {
		return nil, fmt.Errorf("asked for bytes from %d on, but the store answered with range %q", offset, reply.contentRange)
	}
	if last < offset+length-1 {
		return nil, ErrShort
	}
	data, err := readBody(io.LimitReader(reply.body, length+1), length)
	if err != nil {
		return nil, b.explain(ctx, err)
	}
	return data, nil
}

// readBody reads to the end, which frees the connection for another request.
func readBody(body io.Reader, size int64) ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(size, 0), maxPrealloc)+bytes.MinRead))
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, err
	}
	if size >= 0 && int64(buffer.Len()) != size {
		return nil, fmt.Errorf("the store sent %d bytes in place of %d", buffer.Len(), size)
	}
	return buffer.Bytes(), nil
}

func (b *bucket) Create(ctx context.Context, key string, data []byte) (string, error) {
	return b.put(ctx, upload{key: b.at.prefix + key, data: data}, ErrExists)
}

func (b *bucket) Swap(ctx context.Context, key string, data []byte, version string) (string, error) {
	etag, err := b.put(ctx, upload{key: b.at.prefix + key, data: data, ifMatch: version}, ErrChanged)
	if errors.Is(err, ErrNotFound) { // Amazon's answer to If-Match on a missing key
		return "", ErrChanged
	}
	return etag, err
}

func (b *bucket) put(ctx context.Context, up upload, refusal error) (string, error) {
	if b.at.md5 {
		sum := md5.Sum(up.data)
		up.md5 = base64.StdEncoding.EncodeToString(sum[:])
	} else {
		sum := crc32.Checksum(up.data, crc32.MakeTable(crc32.Castagnoli))
		up.crc32c = base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
	}
	ctx, limit := withDeadline(ctx, int64(len(up.data)))
	defer limit.release()
	etag, err := b.client.put(ctx, up)
	if reply, ok := errors.AsType[*replyError](err); ok && reply.status == http.StatusPreconditionFailed {
		return "", refusal
	}
	if err == nil && etag == "" {
		return "", errNoETag
	}
	return etag, b.explain(ctx, err)
}

func (b *bucket) Delete(ctx context.Context, keys ...string) error {
	for batch := range slices.Chunk(keys, deleteBatch) {
		if err := b.deleteBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (b *bucket) deleteBatch(ctx context.Context, keys []string) error {
	full := make([]string, len(keys))
	for i, key := range keys {
		full[i] = b.at.prefix + key
	}
	ctx, limit := withDeadline(ctx, int64(len(keys))*bytesPerDelete)
	defer limit.release()
	return b.explain(ctx, b.client.remove(ctx, full))
}

// List gives each page a deadline of its own, and does not count the time
// that the caller spends on an object.
func (b *bucket) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		ctx, limit := withDeadline(ctx, 0)
		defer limit.release()
		for object, err := range b.client.list(ctx, b.at.prefix+prefix) {
			if err != nil {
				yield(Object{}, b.explain(ctx, err))
				return
			}
			limit.suspend()
			object.Key = strings.TrimPrefix(object.Key, b.at.prefix)
			// Consoles make "folders" as empty objects whose keys end in a slash.
			if validKey(object.Key) && !yield(object, nil) {
				return
			}
			limit.restart(0)
		}
	}
}

// reach checks the address, the keys and the bucket with one read. A read
// needs no right beyond the prefix, and unlike a HEAD it says why it failed.
func (b *bucket) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err := persist(ctx, func() error {
		_, _, err := b.Get(ctx, probePrefix+"absent")
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// openError adds advice to a failure at start-up that came with no reply.
func (b *bucket) openError(err error, advice string) error {
	if _, replied := errors.AsType[*replyError](err); !replied {
		err = fmt.Errorf("%w; %s", err, advice)
	}
	return fmt.Errorf("cannot open bucket %q at %s: %w", b.at.bucket, cmp.Or(b.at.host, "the S3 endpoint"), err)
}

func tuneTransport(transport *http.Transport) {
	transport.MaxIdleConns = idleConnections
	transport.MaxIdleConnsPerHost = idleConnections
	transport.DisableCompression = true
}
