package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/weirmq/weirmq/objstore/storetest"
)

// Store is a --store URL and the environment that goes with it.
type Store struct {
	URL string
	Env []string
}

// Bucket is a bucket on a MinIO server.
type Bucket struct {
	name   string
	env    []string
	client *minio.Client
}

// NewBucket makes an empty bucket.
func NewBucket(ctx context.Context, server *storetest.Server) (*Bucket, error) {
	env := map[string]string{}
	for _, variable := range server.Env() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	client, err := minio.New(server.Addr(), &minio.Options{
		Creds: credentials.NewStaticV4(env["AWS_ACCESS_KEY_ID"], env["AWS_SECRET_ACCESS_KEY"], ""), Region: env["AWS_REGION"],
	})
	if err != nil {
		return nil, err
	}
	name := "weirmq-" + strings.ToLower(rand.Text())
	if err := client.MakeBucket(ctx, name, minio.MakeBucketOptions{}); err != nil {
		return nil, fmt.Errorf("making bucket %s: %w", name, err)
	}
	return &Bucket{name: name, env: server.Env(), client: client}, nil
}

// MinIO returns the bucket as minio://, reached at the host:port of the server or of a proxy.
func (b *Bucket) MinIO(addr string) Store {
	return b.store("minio://"+addr+"/"+b.name+"/weirmq?insecure=true", addr)
}

// S3 returns the bucket as s3://, reached at the host:port of the server or of a proxy.
func (b *Bucket) S3(addr string) Store { return b.store("s3://"+b.name+"/weirmq", addr) }

func (b *Bucket) store(url, addr string) Store {
	env := make([]string, len(b.env))
	for i, variable := range b.env {
		env[i] = strings.ReplaceAll(variable, b.client.EndpointURL().Host, addr)
	}
	return Store{URL: url, Env: env}
}

// Size returns the bytes that the bucket holds. It asks the server directly, so no proxy counts it.
func (b *Bucket) Size(ctx context.Context) (int64, error) {
	var size int64
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			return 0, object.Err
		}
		size += object.Size
	}
	return size, ctx.Err() // a cancelled listing ends early with no error of its own
}

// Read visits every object whose key, within the store, starts with a prefix.
func (b *Bucket) Read(ctx context.Context, prefix string, visit func(data []byte) error) error {
	for listed := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: "weirmq/" + prefix, Recursive: true}) {
		if listed.Err != nil {
			return listed.Err
		}
		object, err := b.client.GetObject(ctx, b.name, listed.Key, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		data, err := io.ReadAll(object)
		if object.Close(); err == nil {
			err = visit(data)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", listed.Key, err)
		}
	}
	return ctx.Err()
}

// Remove deletes the bucket with all that it holds.
func (b *Bucket) Remove(ctx context.Context) error {
	return b.client.RemoveBucketWithOptions(ctx, b.name, minio.RemoveBucketOptions{ForceDelete: true})
}
