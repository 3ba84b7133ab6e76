package storage

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
)

// partSize is the size above which an object is uploaded in parts.
const partSize = 64 << 20

// s3 is a store under a prefix of a bucket.
type s3 struct {
	client    *minio.Client
	signer    *signer
	bucket    string
	prefix    string      // empty, or ending in a slash
	versioned atomic.Bool // a write was answered with a version
}

func (s *s3) open(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, err := s.get(ctx, name)
	return body, s.translate(err)
}

func (s *s3) get(ctx context.Context, name string) (io.ReadCloser, minio.ObjectInfo, error) {
	// Client.GetObject would report a missing object only on the first read.
	body, info, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+name, minio.GetObjectOptions{})
	return body, info, err
}

func (s *s3) write(ctx context.Context, name string, content *io.SectionReader, replace bool) error {
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true, DisableContentSha256: true}
	if !replace {
		options.SetMatchETagExcept("*")
		options.DisableMultipart = true // servers honour the condition reliably only on a single part
	}
	info, err := s.client.PutObject(ctx, s.bucket, s.prefix+name, content, content.Size(), options)
	if info.VersionID != "" && info.VersionID != "null" {
		s.versioned.Store(true)
	}
	if responseOf(err).Code == minio.NoSuchKey { // a conditional write has met a deletion
		return unavailable{err}
	}
	return s.translate(err)
}

func (s *s3) stat(ctx context.Context, name string) (Object, error) {
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+name, minio.StatObjectOptions{})
	// The answer to a HEAD has no body to say why it failed, or that S3 and no proxy gave it.
	if r := responseOf(err); r.StatusCode/100 == 4 && (r.StatusCode != http.StatusNotFound || r.RequestID == "") {
		var body io.Closer
		if body, info, err = s.get(ctx, name); err == nil {
			_ = body.Close()
		}
	}
	if err != nil {
		return Object{}, s.translate(err)
	}
	return Object{Name: name, Size: info.Size, Modified: info.LastModified}, nil
}

func (s *s3) list(ctx context.Context, folder string) ([]Object, error) {
	var objects []Object
	options := minio.ListObjectsOptions{Prefix: s.prefix + folder + "/", Recursive: true}
	for info := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if info.Err != nil {
			return nil, s.classify(info.Err)
		}
		if !strings.HasSuffix(info.Key, "/") { // some servers list folders
			name := strings.TrimPrefix(info.Key, s.prefix)
			objects = append(objects, Object{Name: name, Size: info.Size, Modified: info.LastModified})
		}
	}
	return objects, ctx.Err() // a cancelled listing just stops
}

func (s *s3) remove(ctx context.Context, name string) error {
	err := s.translate(s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// place leaves the server's address out, which may differ between machines. The time tells servers apart.
func (s *s3) place(ctx context.Context, name string) (string, error) {
	object, err := s.stat(ctx, name)
	return fmt.Sprintf("s3://%s/%s%s %s", s.bucket, s.prefix, name, object.Modified.UTC().Format(time.RFC3339)), err
}

// warning deletes no versions itself: whoever turned them on may want to undo a deletion.
func (s *s3) warning(ctx context.Context) string {
	if !s.versioned.Load() {
		return ""
	}
	if lifecycle, err := s.client.GetBucketLifecycle(ctx, s.bucket); err == nil { // there may be none, or no right to read it
		for _, rule := range lifecycle.Rules {
			prefix := rule.Prefix + rule.RuleFilter.Prefix + rule.RuleFilter.And.Prefix // one of them is set
			if rule.Status == "Enabled" && rule.NoncurrentVersionExpiration.NoncurrentDays > 0 && strings.HasPrefix(s.prefix, prefix) {
				return ""
			}
		}
	}
	return fmt.Sprintf("the bucket %s keeps versions, so deleted checkpoints and replaced logs stay, and are billed. "+
		`Add this to its lifecycle rules: {"ID":"handoff","Status":"Enabled","Filter":{"Prefix":%q},`+
		`"NoncurrentVersionExpiration":{"NoncurrentDays":1},"Expiration":{"ExpiredObjectDeleteMarker":true},`+
		`"AbortIncompleteMultipartUpload":{"DaysAfterInitiation":1}}`, s.bucket, s.prefix)
}

// responseOf returns the server's answer in err, which is zero if there was none.
func responseOf(err error) minio.ErrorResponse {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response
}

func isExpiry(err error) bool {
	code := responseOf(err).Code
	return code == "ExpiredToken" || code == "InvalidToken" || code == "TokenRefreshRequired"
}

func isRefusal(err error) bool {
	status := responseOf(err).StatusCode
	return status == http.StatusUnauthorized || status == http.StatusForbidden || isExpiry(err)
}

// translate turns the outcome of a request for one object into this package's errors.
func (s *s3) translate(err error) error {
	switch responseOf(err).Code {
	case minio.NoSuchKey:
		return fs.ErrNotExist
	case minio.PreconditionFailed:
		return fs.ErrExist
	}
	return s.classify(err)
}

// classify marks the failures that usually pass.
func (s *s3) classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); err == nil || untrusted {
		return err
	}
	if isRefusal(err) {
		s.signer.noteRefusal()
	}
	response := responseOf(err)
	if response.Code != "" {
		err = fmt.Errorf("%s: %w", response.Code, err)
	}
	switch status := response.StatusCode; {
	case status == http.StatusNotImplemented || status == http.StatusInsufficientStorage:
		return err
	case status/100 != 4, // no answer, or the server's own fault
		status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		status == http.StatusConflict, // a rival's conditional write is in flight, and either may yet win
		response.Code == "RequestTimeout", response.Code == "BadDigest", response.Code == "IncompleteBody", isExpiry(err):
		return unavailable{err}
	}
	return err
}
