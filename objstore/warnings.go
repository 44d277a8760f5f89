package objstore

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
)

// warningsTimeout is short because advice is not worth a slow start. Tests raise it.
var warningsTimeout = 2 * time.Second

// Warnings returns a sentence for each bucket setting that harms a broker:
// versioning, KMS without a bucket key, and lifecycle rules that expire or archive
// objects under the prefix. It is silent about what the store will not tell, and about a Store
// that did not come from [Open] or [WithFaults].
func Warnings(ctx context.Context, store Store) []string {
	switch store := store.(type) {
	case faulty:
		return Warnings(ctx, store.store)
	case checked:
		return Warnings(ctx, store.driver)
	case *bucket:
		return store.warnings(ctx)
	}
	return nil
}

type lifecycleRule struct {
	id, prefix        string
	enabled, needsTag bool
	expires, archives bool
}

// reaches reports whether the rule can apply to our objects, which have no tags.
func (r lifecycleRule) reaches(prefix string) bool {
	return r.enabled && !r.needsTag && (strings.HasPrefix(prefix, r.prefix) || strings.HasPrefix(r.prefix, prefix))
}

func (b *bucket) warnings(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, warningsTimeout)
	defer cancel()
	var versioning string
	var asksKMS bool
	var asking sync.WaitGroup
	asking.Go(func() { versioning, _ = b.client.versioning(ctx) })
	asking.Go(func() { asksKMS, _ = b.client.asksKMSEachTime(ctx) })
	rules, _ := b.client.lifecycle(ctx)
	asking.Wait()

	var warnings []string
	const neverVersioned = "use a bucket that never had versioning, or add a lifecycle rule that removes noncurrent versions and expired delete markers"
	switch versioning {
	case "Enabled":
		warnings = append(warnings, fmt.Sprintf("bucket %q has versioning on, so consumed messages stay in it and are billed; %s",
			b.at.bucket, neverVersioned))
	case "Suspended":
		warnings = append(warnings, fmt.Sprintf("bucket %q has versioning suspended, so each deleted object leaves a marker, "+
			"and listings get ever slower; %s", b.at.bucket, neverVersioned))
	}
	if asksKMS {
		warnings = append(warnings, fmt.Sprintf("bucket %q has no S3 Bucket Key, so each read and write is also a billed "+
			"request to AWS KMS; turn the bucket key on in its default encryption", b.at.bucket))
	}
	for _, rule := range rules {
		if !rule.reaches(b.at.prefix) {
			continue
		}
		if rule.expires {
			warnings = append(warnings, fmt.Sprintf("lifecycle rule %q of bucket %q expires objects under the store's prefix, "+
				"which destroys messages; remove the rule or narrow its prefix", rule.id, b.at.bucket))
		}
		if rule.archives {
			warnings = append(warnings, fmt.Sprintf("lifecycle rule %q of bucket %q moves objects under the store's prefix to another "+
				"storage class, and archived messages cannot be read; remove the rule or narrow its prefix", rule.id, b.at.bucket))
		}
	}
	return warnings
}
