package cluster

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/objstore"
)

const (
	// peerALPN tells a peer from other TLS clients before anything is done for it.
	peerALPN = "weirmq-peer"
	// minPeerKey matters because any caller is shown a public key that follows from it.
	minPeerKey = 16
	// keyFreshness bounds the requests that handshakes, even a stranger's, can cause.
	keyFreshness = time.Second
	// keyTimeout is how long a handshake waits to learn whether a known key has been replaced.
	keyTimeout = 500 * time.Millisecond
)

var (
	errWrongKey = errors.New("the two instances have different peer keys; give both the same --peer-key, or neither")
	errNotPeer  = errors.New("not a WeirMQ instance")
)

// keyring holds the TLS settings that follow from the peer key.
type keyring struct {
	store objstore.Store
	fixed []byte // overrides the bucket's
	log   *slog.Logger

	busy     chan struct{} // a lock that can be waited for with a context
	settings *tls.Config
	err      error
	readAt   time.Time
}

func newKeyring(store objstore.Store, fixed []byte, log *slog.Logger) *keyring {
	return &keyring{store: store, fixed: fixed, log: log, busy: make(chan struct{}, 1)}
}

// load returns the settings. With recheck it looks for a replaced key, and
// keeps the known one if the store does not answer.
func (k *keyring) load(ctx context.Context, recheck bool) (*tls.Config, error) {
	select {
	case k.busy <- struct{}{}:
		defer func() { <-k.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if (k.settings == nil || recheck && len(k.fixed) == 0) && time.Since(k.readAt) >= keyFreshness {
		err := k.read(ctx)
		if err != nil && k.err == nil && ctx.Err() == nil {
			k.log.Warn("cannot read the peer key; links go on with the last one read, if any", "error", err)
		}
		k.err, k.readAt = err, time.Now()
	}
	if k.settings == nil {
		return nil, fmt.Errorf("cannot get the peer key: %w", k.err)
	}
	return k.settings, nil
}

func (k *keyring) read(ctx context.Context) (err error) {
	if k.settings != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, keyTimeout)
		defer cancel()
	}
	key := k.fixed
	if len(key) == 0 {
		if key, err = journal.PeerKey(ctx, k.store); err != nil {
			return err
		}
	}
	settings, err := LinkSettings(key)
	if err == nil {
		k.settings = settings
	}
	return err
}

// serverSettings rechecks the key for every peer that calls, so that a replaced one admits nobody new.
func (k *keyring) serverSettings() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !slices.Contains(hello.SupportedProtos, peerALPN) {
			return nil, errNotPeer
		}
		return k.load(hello.Context(), true)
	}}
}

// LinkSettings serves both ends of a link. Every holder of the peer key derives
// the same key pair, and the handshake proves that the other end has its private
// half. So there is no authority, name or date to check, only the public key.
func LinkSettings(peerKey []byte) (*tls.Config, error) {
	// The same key may come from a flag here and from a file with a line end there.
	seed, err := hkdf.Key(sha256.New, bytes.TrimSpace(peerKey), nil, peerALPN, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		NextProtos:                  []string{peerALPN},
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // VerifyConnection does it
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !public.Equal(s.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
	}, nil
}
