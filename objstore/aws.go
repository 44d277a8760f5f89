package objstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// awsClient serves s3:// with aws-sdk-go-v2.
type awsClient struct {
	s3 *s3.Client
	at location
}

func openAWS(ctx context.Context, at location) (*bucket, error) {
	settings, err := loadAWSSettings(ctx)
	if err != nil {
		return nil, err
	}
	b := &bucket{newAWSClient(settings, at), at}
	if err := b.reach(ctx); err != nil {
		return nil, b.openError(err, "check the network, AWS_REGION and AWS_ENDPOINT_URL")
	}
	return b, nil
}

func newAWSClient(settings aws.Config, at location) *awsClient {
	c := &awsClient{at: at}
	c.s3 = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.UsePathStyle = o.BaseEndpoint != nil
		// We send a checksum of our own, as a header. Some stores keep the
		// SDK's trailer as data, or fail its validation of a range.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1 // asking for leave to send costs a round trip, or a second behind some proxies
		o.ExpressCredentials = expressSession{&renewer{margin: sessionMargin, fetch: c.createSession}}
		o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
	})
	return c
}

// leaveEncodingUnsigned moves the step that sets Accept-Encoding behind the signing, because proxies rewrite that header.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	step, found := stack.Finalize.Get("DisableAcceptEncodingGzip")
	if !found {
		return nil
	}
	_, err := stack.Finalize.Remove(step.ID())
	return errors.Join(err, stack.Finalize.Add(step, middleware.After))
}

func loadAWSSettings(ctx context.Context) (aws.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	settings, err := config.LoadDefaultConfig(ctx, append(credentialOptions(credentialClient()), config.WithLogger(logging.Nop{}))...)
	if err != nil {
		return settings, fmt.Errorf("cannot load the AWS settings: %s", err.Error())
	}
	if settings.Region == "" {
		return settings, errors.New("s3:// needs a region; set AWS_REGION to the bucket's, such as us-east-1")
	}
	// The store's calls have deadlines of their own. This copy keeps what the SDK has added, such as AWS_CA_BUNDLE.
	settings.HTTPClient = settings.HTTPClient.(*awshttp.BuildableClient).WithTimeout(0).WithTransportOptions(tuneTransport)
	settings.Credentials = renewRole(settings.Credentials)
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return settings, fmt.Errorf("%w: found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY "+
			"or AWS_PROFILE, or give this machine a role (%s)", ErrDenied, err.Error())
	}
	return settings, nil
}

func (c *awsClient) get(ctx context.Context, key, byteRange string) (download, error) {
	out, err := c.s3.GetObject(ctx, &s3.GetObjectInput{Bucket: &c.at.bucket, Key: &key, Range: optional(byteRange)})
	if err != nil {
		return download{}, awsError(err)
	}
	reply := download{body: out.Body, size: -1, etag: aws.ToString(out.ETag), contentRange: aws.ToString(out.ContentRange)}
	if out.ContentLength != nil {
		reply.size = *out.ContentLength
	}
	return reply, nil
}

func (c *awsClient) put(ctx context.Context, up upload) (string, error) {
	in := &s3.PutObjectInput{
		Bucket:               &c.at.bucket,
		Key:                  &up.key,
		Body:                 bytes.NewReader(up.data),
		IfMatch:              optional(up.ifMatch),
		ChecksumCRC32C:       optional(up.crc32c),
		ContentMD5:           optional(up.md5),
		ServerSideEncryption: types.ServerSideEncryption(c.at.sse),
		SSEKMSKeyId:          optional(c.at.kmsKeyID),
	}
	if up.ifMatch == "" {
		in.IfNoneMatch = new("*")
	}
	// The signed checksum already covers the body; SHA-256 would double the cost.
	out, err := c.s3.PutObject(ctx, in, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	if err != nil {
		return "", awsError(err)
	}
	return aws.ToString(out.ETag), nil
}

func (c *awsClient) remove(ctx context.Context, keys []string) error {
	batch := &types.Delete{Quiet: new(true)}
	for _, key := range keys {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: &key})
	}
	out, err := c.s3.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &c.at.bucket, Delete: batch}, func(o *s3.Options) {
		if c.at.md5 {
			o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
		}
	})
	if err != nil {
		return awsError(err)
	}
	for _, failure := range out.Errors { // they come inside a 200
		if code := aws.ToString(failure.Code); code != "NoSuchKey" {
			return &replyError{code: code, message: aws.ToString(failure.Message)}
		}
	}
	return nil
}

// list pages by hand, because the SDK's paginator ends without an error when
// a truncated page has no token.
func (c *awsClient) list(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		in := &s3.ListObjectsV2Input{Bucket: &c.at.bucket, Prefix: &prefix}
		for {
			page, err := c.s3.ListObjectsV2(ctx, in)
			if err != nil {
				yield(Object{}, awsError(err))
				return
			}
			for _, object := range page.Contents {
				if !yield(Object{aws.ToString(object.Key), aws.ToInt64(object.Size)}, nil) {
					return
				}
			}
			// The SDK decodes an empty body as an empty page.
			if page.IsTruncated != nil && !*page.IsTruncated {
				return
			}
			if aws.ToString(page.NextContinuationToken) == "" {
				yield(Object{}, errors.New("the store cut a listing short without saying where it goes on"))
				return
			}
			in.ContinuationToken = page.NextContinuationToken
		}
	}
}

func (c *awsClient) versioning(ctx context.Context) (string, error) {
	out, err := c.s3.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: &c.at.bucket})
	if err != nil {
		return "", awsError(err)
	}
	return string(out.Status), nil
}

func (c *awsClient) asksKMSEachTime(ctx context.Context) (bool, error) {
	out, err := c.s3.GetBucketEncryption(ctx, &s3.GetBucketEncryptionInput{Bucket: &c.at.bucket})
	if err != nil || out.ServerSideEncryptionConfiguration == nil {
		return false, awsError(err)
	}
	return slices.ContainsFunc(out.ServerSideEncryptionConfiguration.Rules, func(rule types.ServerSideEncryptionRule) bool {
		algorithm := c.at.sse
		if usual := rule.ApplyServerSideEncryptionByDefault; algorithm == "" && usual != nil {
			algorithm = string(usual.SSEAlgorithm)
		}
		return algorithm == sseKMS && !aws.ToBool(rule.BucketKeyEnabled)
	}), nil
}

func (c *awsClient) lifecycle(ctx context.Context) ([]lifecycleRule, error) {
	out, err := c.s3.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: &c.at.bucket})
	if err != nil {
		return nil, awsError(err)
	}
	var rules []lifecycleRule
	for _, r := range out.Rules {
		rule := lifecycleRule{
			id:       aws.ToString(r.ID),
			enabled:  r.Status == types.ExpirationStatusEnabled,
			prefix:   aws.ToString(r.Prefix), //nolint:staticcheck // old rules still use it
			expires:  r.Expiration != nil && (r.Expiration.Date != nil || aws.ToInt32(r.Expiration.Days) > 0),
			archives: len(r.Transitions) > 0,
		}
		if filter := r.Filter; filter != nil && filter.And != nil {
			rule.prefix, rule.needsTag = aws.ToString(filter.And.Prefix), len(filter.And.Tags) > 0
		} else if filter != nil {
			rule.prefix += aws.ToString(filter.Prefix)
			rule.needsTag = filter.Tag != nil
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func awsError(err error) error {
	response, replied := errors.AsType[*smithyhttp.ResponseError](err)
	if !replied || response.HTTPStatusCode() < http.StatusMultipleChoices {
		return err
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return &replyError{response.HTTPStatusCode(), api.ErrorCode(), api.ErrorMessage()}
	}
	return &replyError{response.HTTPStatusCode(), http.StatusText(response.HTTPStatusCode()), "not an S3 reply"} // a proxy's page
}

// optional leaves a header out; the SDK would send an empty one.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
