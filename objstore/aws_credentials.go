package objstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// Keys are renewed so long before they expire. An S3 Express session lasts only five minutes.
	roleMargin    = 5 * time.Minute
	sessionMargin = 2 * time.Minute

	// renewalPause lies between two renewals while the old keys still work.
	renewalPause = 10 * time.Second
)

// credentialOptions bound each request for keys. The SDK's cache hides the caller's
// deadline from them, and lets no second request start while one hangs.
func credentialOptions(client aws.HTTPClient) []func(*config.LoadOptions) error {
	return []func(*config.LoadOptions) error{
		config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = roleMargin }),
	}
}

func credentialClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTimeout(callTimeout)
}

// renewer keeps temporary keys fresh in the background, so that a call waits
// only when there are none that work. A renewal belongs to no call, and outlives the one that started it.
type renewer struct {
	margin time.Duration
	fetch  func(context.Context) (aws.Credentials, error)

	mu      sync.Mutex
	keys    aws.Credentials
	latest  *renewal
	resting time.Time // until when keys that work are not renewed again
}

type renewal struct {
	done chan struct{}
	keys aws.Credentials
	err  error
}

// renewRole takes a cache that was made with credentialOptions, and so states expiries a margin too early.
func renewRole(cache aws.CredentialsProvider) *renewer {
	return &renewer{margin: roleMargin, fetch: func(ctx context.Context) (aws.Credentials, error) {
		keys, err := cache.Retrieve(ctx)
		keys.Expires = keys.Expires.Add(roleMargin)
		return keys, err
	}}
}

func (r *renewer) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, awaited := r.current()
	if awaited == nil {
		return keys, nil
	}
	select {
	case <-awaited.done:
		return awaited.keys, awaited.err
	case <-ctx.Done():
		return aws.Credentials{}, fmt.Errorf("waiting for AWS credentials: %w", ctx.Err())
	}
}

// current returns keys that work, or else the renewal to wait for.
func (r *renewer) current() (aws.Credentials, *renewal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	work := r.keys.HasKeys() && (!r.keys.CanExpire || now.Before(r.keys.Expires))
	due := r.keys.CanExpire && r.keys.Expires.Sub(now) <= r.margin && !now.Before(r.resting)
	if r.latest == nil && (!work || due) {
		r.latest = &renewal{done: make(chan struct{})}
		go r.renew(r.latest)
	}
	if work {
		return r.keys, nil
	}
	return aws.Credentials{}, r.latest
}

func (r *renewer) renew(attempt *renewal) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	attempt.keys, attempt.err = r.fetch(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if attempt.err == nil {
		r.keys = attempt.keys
	}
	r.latest, r.resting = nil, time.Now().Add(renewalPause)
	close(attempt.done)
}

// expressSession is the session of the store's one bucket, if that is on S3 Express.
type expressSession struct{ *renewer }

func (s expressSession) Retrieve(ctx context.Context, _ string) (aws.Credentials, error) {
	return s.renewer.Retrieve(ctx)
}

func (c *awsClient) createSession(ctx context.Context) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := c.s3.CreateSession(ctx, &s3.CreateSessionInput{Bucket: &c.at.bucket})
	if err != nil {
		return aws.Credentials{}, err
	}
	if out.Credentials == nil {
		return aws.Credentials{}, errors.New("the store made a session without keys")
	}
	return aws.Credentials{
		AccessKeyID:     aws.ToString(out.Credentials.AccessKeyId),
		SecretAccessKey: aws.ToString(out.Credentials.SecretAccessKey),
		SessionToken:    aws.ToString(out.Credentials.SessionToken),
		CanExpire:       true,
		Expires:         aws.ToTime(out.Credentials.Expiration),
	}, nil
}
