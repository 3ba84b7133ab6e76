package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/minio/minio-go/v7"
)

// partSize is the size above which an object is uploaded in parts.
const partSize = 64 << 20

// s3 is a store under a prefix of a bucket.
type s3 struct {
	client *minio.Client
	bucket string
	prefix string // empty, or ending in a slash
}

func (s s3) open(ctx context.Context, name string) (io.ReadCloser, error) {
	// Client.GetObject would report a missing object only on the first read.
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+name, minio.GetObjectOptions{})
	return body, translate(err)
}

func (s s3) write(ctx context.Context, name string, content *io.SectionReader, replace bool) error {
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true, DisableContentSha256: true}
	if !replace {
		options.SetMatchETagExcept("*")
		options.DisableMultipart = true // servers honour the condition reliably only on a single part
	}
	for {
		_, err := s.client.PutObject(ctx, s.bucket, s.prefix+name, io.NewSectionReader(content.Outer()), content.Size(), options)
		// AWS answers this while a rival's conditional write is in flight, and either may yet win.
		if errorCode(err) != "ConditionalRequestConflict" {
			return translate(err)
		}
	}
}

func (s s3) stat(ctx context.Context, name string) (Object, error) {
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+name, minio.StatObjectOptions{})
	if err != nil {
		return Object{}, translate(err)
	}
	return Object{Name: name, Size: info.Size, Modified: info.LastModified}, nil
}

func (s s3) list(ctx context.Context, folder string) ([]Object, error) {
	var objects []Object
	options := minio.ListObjectsOptions{Prefix: s.prefix + folder + "/", Recursive: true}
	for info := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if info.Err != nil {
			return nil, info.Err
		}
		if !strings.HasSuffix(info.Key, "/") { // some servers list folders
			name := strings.TrimPrefix(info.Key, s.prefix)
			objects = append(objects, Object{Name: name, Size: info.Size, Modified: info.LastModified})
		}
	}
	return objects, ctx.Err() // a cancelled listing just stops
}

func (s s3) remove(ctx context.Context, name string) error {
	err := translate(s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func errorCode(err error) string {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response.Code
}

func translate(err error) error {
	switch code := errorCode(err); code {
	case "":
		return err
	case minio.NoSuchKey:
		return fs.ErrNotExist
	case minio.PreconditionFailed:
		return fs.ErrExist
	default:
		return fmt.Errorf("%s: %w", code, err)
	}
}
