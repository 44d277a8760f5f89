package deploy

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/weirmq/weirmq/tools/internal/rig"
)

// testPolicy shows that s3-policy.json is enough, and that it has no right to spare.
func (l lab) testPolicy(t *testing.T) {
	file, err := os.ReadFile("s3-policy.json")
	must(t, err)
	policy := string(file)

	b := l.start(t, l.storeUnder(t, policy))
	send(t, dial(t, b.STOMP), "kept")
	must(t, b.Stop())
	must(t, b.Start(t.Context()))
	wantMessages(t, dial(t, b.STOMP), "kept")

	for right, harmless := range map[string]string{
		"s3:GetObject": "s3:GetObjectTagging", "s3:PutObject": "s3:GetObjectTagging",
		"s3:DeleteObject": "s3:GetObjectTagging", "s3:ListBucket": "s3:GetBucketTagging",
	} {
		b := l.prepare(t, l.storeUnder(t, strings.Replace(policy, right, harmless, 1)))
		if err := b.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "AccessDenied") {
			t.Errorf("a start without %s ended with %v, want AccessDenied", right, err)
		}
	}
}

// storeUnder returns a new bucket, with temporary keys that the policy limits.
func (l lab) storeUnder(t *testing.T, policy string) rig.Store {
	t.Helper()
	bucket, err := rig.NewBucket(t.Context(), l.minio)
	must(t, err)
	store := bucket.S3(l.minio.Addr())
	location, err := url.Parse(store.URL)
	must(t, err)
	env := map[string]string{}
	for _, variable := range store.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	role, err := credentials.NewSTSAssumeRole(env["AWS_ENDPOINT_URL"], credentials.STSAssumeRoleOptions{
		AccessKey: env["AWS_ACCESS_KEY_ID"], SecretKey: env["AWS_SECRET_ACCESS_KEY"], Location: env["AWS_REGION"],
		Policy: strings.ReplaceAll(policy, "example-bucket", location.Host),
	})
	must(t, err)
	keys, err := role.GetWithContext(nil)
	must(t, err)
	store.Env = append(store.Env, "AWS_ACCESS_KEY_ID="+keys.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY="+keys.SecretAccessKey, "AWS_SESSION_TOKEN="+keys.SessionToken)
	return store
}
