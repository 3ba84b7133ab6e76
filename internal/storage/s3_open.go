package storage

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"handoff/internal/fault"
)

// reachTimeout bounds the first request, so that a wrong address is reported soon.
const reachTimeout = 6 * time.Second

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
	client, err := newS3Client()
	if err != nil {
		return nil, err
	}
	backend := s3{client: client, bucket: bucket, prefix: prefix}
	if err := backend.reach(ctx); err != nil {
		return nil, err
	}
	return &Store{backend: backend, location: strings.TrimSuffix("s3://"+bucket+"/"+prefix, "/")}, nil
}

func newS3Client() (*minio.Client, error) {
	address := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, fault.Inputf("AWS_ENDPOINT_URL must have the form https://host[:port] or http://host[:port]")
	}
	secure := endpoint.Scheme == "https"
	transport, err := newTransport(secure)
	if err != nil {
		return nil, err
	}
	creds, err := findCredentials()
	if err != nil {
		return nil, err
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds:      creds,
		Secure:     secure,
		Transport:  transport,
		Region:     cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		MaxRetries: 3,
	})
}

func newTransport(secure bool) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.MaxIdleConnsPerHost = 64
	bundle := os.Getenv("AWS_CA_BUNDLE")
	if !secure || bundle == "" {
		return transport, nil
	}
	pem, err := os.ReadFile(bundle)
	if err != nil {
		return nil, fault.Inputf("AWS_CA_BUNDLE: %w", err)
	}
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fault.Inputf("AWS_CA_BUNDLE: %s holds no PEM certificate", bundle)
	}
	return transport, nil
}

// findCredentials refuses to go on without any, where the library would turn anonymous in silence.
func findCredentials() (*credentials.Credentials, error) {
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if os.Getenv("HANDOFF_S3_INSTANCE_ROLE") == "1" {
		providers = append(providers, &credentials.IAM{})
	}
	creds := credentials.NewChainCredentials(providers)
	found, err := creds.GetWithContext(&credentials.CredContext{Client: &http.Client{Timeout: reachTimeout / 2}})
	if err != nil || found.AccessKeyID == "" || found.SecretAccessKey == "" {
		return nil, errors.New("no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"fill in ~/.aws/credentials, or set HANDOFF_S3_INSTANCE_ROLE=1 to use this machine's role")
	}
	return creds, nil
}

// reach lists rather than reads: only a listing tells a missing bucket from a missing object.
func (s s3) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	_, err := s.list(ctx, "none")
	host := s.client.EndpointURL().Host
	switch code := errorCode(err); {
	case err == nil:
		return nil
	case code == minio.NoSuchBucket || code == minio.NoSuchKey:
		return fmt.Errorf("the bucket %s does not exist on %s; create it first", s.bucket, host)
	case code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch" || code == minio.AccessDenied:
		return fmt.Errorf("%s refused the S3 credentials for bucket %s (%s); "+
			"check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", host, s.bucket, code)
	}
	return fmt.Errorf("cannot reach the S3 server %s: %w", host, err)
}
