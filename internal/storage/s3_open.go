package storage

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"handoff/internal/fault"
	"handoff/internal/storage/outage"
)

// A wrong address is reported soon: a server that is silent for reachTimeout, or out of reach for
// firstTries, is taken for one. Only a longer Timeout extends the first.
const (
	reachTimeout = 6 * time.Second
	firstTries   = time.Second
)

func openS3(ctx context.Context, location string) (*Store, error) {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	// Neither message repeats the location, which may hold a secret.
	if strings.ContainsAny(bucket, "@:") {
		return nil, fault.Inputf("a store's address is s3://bucket/prefix: " +
			"give the server in AWS_ENDPOINT_URL, and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, fault.Inputf("a store's address is s3://bucket/prefix: %w", err)
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	backend := &s3{bucket: bucket, prefix: prefix}
	if err := backend.connect(ctx); err != nil {
		return nil, err
	}
	if err := backend.reach(ctx); err != nil {
		return nil, err
	}
	return &Store{backend: backend, location: strings.TrimSuffix("s3://"+bucket+"/"+prefix, "/")}, nil
}

func (s *s3) connect(ctx context.Context) error {
	profile, err := loadProfile(ctx)
	if err != nil {
		return err
	}
	settings := endpointOf(ctx, profile)
	endpoint, err := url.Parse(settings.url)
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return fault.Inputf("AWS_ENDPOINT_URL must have the form https://host[:port] or http://host[:port], and so must a profile's endpoint_url")
	}
	secure := endpoint.Scheme == "https"
	next, err := newTransport(secure, settings.caBundle)
	if err != nil {
		return err
	}
	s.signer = &signer{provider: profile.Credentials, loaded: time.Now()}
	if _, err := s.signer.retrieve(ctx); err != nil {
		return err
	}
	s.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds:      credentials.New(s.signer),
		Secure:     secure,
		Transport:  &transport{next: next, timeout: Timeout(), stalls: map[string]int{}},
		Region:     settings.region,
		MaxRetries: 1, // one try: package outage repeats requests
	})
	return err
}

func newTransport(secure bool, bundle string) (*http.Transport, error) {
	next, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	next.DialContext = (&net.Dialer{Control: holdLittle}).DialContext
	next.MaxIdleConnsPerHost = 64
	next.ResponseHeaderTimeout = 0 // it runs while a slow upload drains
	if !secure || bundle == "" {
		return next, nil
	}
	pem, err := os.ReadFile(bundle)
	if err != nil {
		return nil, fault.Inputf("AWS_CA_BUNDLE: %w", err)
	}
	next.TLSClientConfig.RootCAs = x509.NewCertPool()
	next.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) // the SDK has refused a file without certificates
	return next, nil
}

// reach lists rather than reads: only a listing tells a missing bucket from a missing object. A
// server that says that it is busy is the right one, and is waited for.
func (s *s3) reach(ctx context.Context) error {
	began, busy := time.Now(), false
	err := outage.NewMonitor("the store", nil).Retry(ctx, Patience(), func(err error) bool {
		busy = busy || responseOf(err).StatusCode != 0
		patience := firstTries
		if errors.Is(err, errStalled) { // under a short Timeout
			patience = reachTimeout
		}
		return isRefusal(err) || !errors.Is(err, ErrUnavailable) || !busy && time.Since(began) > patience
	}, func() error {
		ctx, cancel := context.WithTimeout(ctx, max(reachTimeout, Timeout()-defaultTimeout+reachTimeout))
		defer cancel()
		_, err := s.list(ctx, "none")
		return err
	})
	host := s.client.EndpointURL().Host
	switch code := responseOf(err).Code; {
	case err == nil:
		return nil
	case code == minio.NoSuchBucket || code == minio.NoSuchKey:
		return fmt.Errorf("the bucket %s does not exist on %s; create it first", s.bucket, host)
	case isRefusal(err):
		return fmt.Errorf("%s refused the S3 credentials for bucket %s (%s); "+
			"check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or renew the profile's", host, s.bucket, code)
	}
	return fmt.Errorf("cannot reach the S3 server %s: %w", host, err)
}
