package objstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// Open returns the store that a URL names:
//
//	file://DIR
//	mem://
//	s3://BUCKET/PREFIX
//	minio://HOST:PORT/BUCKET/PREFIX?insecure=true
//
// It makes a missing directory or minio:// bucket, and checks that a bucket
// can be read. The context bounds only that. docs/stores.md lists the options.
// No error repeats the URL, in case a secret was typed into it.
func Open(ctx context.Context, url string) (Store, error) { return openURL(ctx, url, true) }

// OpenExisting is [Open] for reading: it changes nothing, and refuses a directory or bucket that is missing.
func OpenExisting(ctx context.Context, url string) (Store, error) { return openURL(ctx, url, false) }

func openURL(ctx context.Context, url string, create bool) (Store, error) {
	at, err := parseLocation(url)
	if err != nil {
		return nil, fmt.Errorf("store URL: %w", err)
	}
	var driver Store
	switch at.scheme {
	case "mem":
		return NewMemory(), nil
	case "file":
		driver, err = openDirectory(at.directory, create)
	case "s3":
		driver, err = openAWS(ctx, at)
	case "minio":
		driver, err = openMinIO(ctx, at, create)
	}
	if err != nil {
		return nil, err
	}
	return checked{driver}, nil
}

// location is a parsed store URL.
type location struct {
	scheme    string
	directory string
	host      string
	bucket    string
	prefix    string // empty, or ends in "/"
	insecure  bool
	md5       bool
	sse       string // empty, sseS3 or sseKMS
	kmsKeyID  string
}

const (
	sseS3  = "AES256"
	sseKMS = "aws:kms"

	urlForms = "file://DIR, s3://BUCKET/PREFIX, minio://HOST:PORT/BUCKET/PREFIX or mem://"
)

func parseLocation(text string) (location, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found || !regexp.MustCompile(`^[a-zA-Z0-9+]{1,16}$`).MatchString(scheme) {
		return location{}, errors.New("it has no scheme; write " + urlForms)
	}
	at := location{scheme: strings.ToLower(scheme)}
	var err error
	switch at.scheme {
	case "mem":
		if rest != "" {
			err = errors.New("mem:// takes no name and no options")
		}
	case "file":
		at.directory, err = parseDirectory(rest)
	case "s3", "minio":
		err = at.parseBucket(rest)
	default:
		err = fmt.Errorf("unknown scheme %q; write %s", scheme, urlForms)
	}
	return at, err
}

// parseDirectory takes the path as typed, so that file://$PWD/data always works.
func parseDirectory(path string) (string, error) {
	switch {
	case path == "":
		return "", errors.New("file:// needs a directory, as in file://./weirmq-data or file:///var/lib/weirmq")
	case strings.Contains(path, "?"):
		return "", errors.New("file:// takes no options")
	case path[0] == '~':
		return "", errors.New("the shell does not expand ~ inside a URL; write file://$HOME/DIR")
	case path[0] == '/' && filepath.VolumeName(path[1:]) != "":
		return path[1:], nil // file:///C:/data
	}
	return path, nil
}

func (at *location) parseBucket(rest string) error {
	// Checked before parsing, because a secret that holds "/" parses as a path.
	if strings.Contains(rest, "@") {
		return errors.New("keys in a URL would show in process lists and logs; " +
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead (write an @ in a prefix as %40)")
	}
	parsed, err := url.Parse("//" + rest)
	if err != nil || strings.Contains(rest, "#") {
		return errors.New("it is malformed; write " + urlForms)
	}
	path := strings.Trim(parsed.Path, "/")
	if at.scheme == "s3" {
		if parsed.Port() != "" {
			return errors.New("s3:// takes a bucket, not a server; write minio://HOST:PORT/BUCKET/PREFIX or set AWS_ENDPOINT_URL")
		}
		at.bucket, at.prefix = parsed.Host, path
	} else {
		at.host = parsed.Host
		at.bucket, at.prefix, _ = strings.Cut(path, "/")
		if parsed.Hostname() == "" {
			return errors.New("it names no server; write minio://HOST:PORT/BUCKET/PREFIX")
		}
	}
	if at.bucket == "" {
		return errors.New("it names no bucket; write " + urlForms)
	}
	if s3utils.CheckValidBucketNameStrict(at.bucket) != nil {
		return errors.New("a bucket's name is 3 to 63 lower-case letters, digits, dots and hyphens")
	}
	if at.prefix != "" {
		if !validKey(at.prefix) {
			return errors.New("no part of the prefix may be empty, start with a dot or hold a backslash")
		}
		at.prefix += "/"
	}
	return at.parseOptions(parsed.RawQuery)
}

func (at *location) parseOptions(query string) error {
	options, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("its options are malformed; write ?NAME=VALUE&NAME=VALUE")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if len(options[name]) > 1 {
			return fmt.Errorf("option %q is given twice", name)
		}
		if err := at.setOption(name, options.Get(name)); err != nil {
			return err
		}
	}
	if at.kmsKeyID != "" && at.sse != sseKMS {
		return errors.New("option kms-key-id needs sse=" + sseKMS)
	}
	if alias := strings.HasPrefix(at.kmsKeyID, "alias/") || strings.Contains(at.kmsKeyID, ":alias/"); alias && strings.HasSuffix(at.bucket, "--x-s3") {
		return errors.New("S3 Express takes no alias as kms-key-id; give the ID or ARN of the bucket's default key, or leave sse out")
	}
	return nil
}

func (at *location) setOption(name, value string) (err error) {
	switch name {
	case "insecure":
		if at.scheme == "s3" {
			return errors.New("option insecure is for minio://; with s3://, set AWS_ENDPOINT_URL to an http:// address")
		}
		if at.insecure, err = strconv.ParseBool(value); err != nil {
			return errors.New("option insecure must be true or false")
		}
	case "checksum":
		at.md5 = strings.EqualFold(value, "md5")
		if !at.md5 && !strings.EqualFold(value, "crc32c") {
			return errors.New("option checksum must be crc32c or md5")
		}
	case "sse":
		switch {
		case strings.EqualFold(value, sseS3):
			at.sse = sseS3
		case strings.EqualFold(value, sseKMS):
			at.sse = sseKMS
		default:
			return errors.New("option sse must be " + sseS3 + " or " + sseKMS)
		}
	case "kms-key-id":
		if at.kmsKeyID = value; value == "" {
			return errors.New("option kms-key-id is empty")
		}
	default:
		return fmt.Errorf("unknown option %q; the options are sse, kms-key-id, checksum and, for minio://, insecure", name)
	}
	return nil
}
