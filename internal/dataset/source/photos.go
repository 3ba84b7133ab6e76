package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/shard"
	"handoff/internal/jobs/job"
)

const (
	// partImages is how many image files one prepare job decodes.
	partImages = 2048
	// cacheBuckets is how many files the fingerprints of a source's images are spread over.
	cacheBuckets = 64
	// reportImages is how often the log hears how far the reading of the files has come.
	reportImages = 50_000
	// maxNativeSide is the largest size that images keep without a warning.
	maxNativeSide = 1024
)

// photoFacts is what an image file holds.
type photoFacts struct {
	Digest        [sha256.Size]byte
	Height, Width int32
	Deep          bool   // it has 16 bits
	Problem       string // why it is unreadable, if it is
}

// addPhotos adds the image files that are the rows of a source.
func (r reader) addPhotos(ctx context.Context, c *contents, paths []string) error {
	facts, err := r.inspectPhotos(ctx, paths)
	if err != nil {
		return err
	}
	var unreadable, deep []string
	sizes := map[imaging.Size]bool{}
	set := imageSet{normalize: imagenetNormalize(), photos: true}
	for row, f := range facts {
		if f.Problem != "" {
			unreadable = append(unreadable, paths[row]+": "+f.Problem)
			continue
		}
		set.native = imaging.Size{Height: int(f.Height), Width: int(f.Width), Channels: 3}
		sizes[set.native] = true
		if f.Deep {
			deep = append(deep, paths[row])
		}
	}
	if len(unreadable) > 0 {
		if !r.SkipUnreadable || len(unreadable) == len(paths) {
			return prepare.Unreadable(unreadable)
		}
		for _, problem := range unreadable {
			c.leftOut = append(c.leftOut, "an unreadable image is left out: "+problem)
		}
		c.warn("skipping unreadable images (%d):\n  %s", len(unreadable), dataset.Abbreviate(unreadable, "\n  "))
	}
	if len(sizes) > 1 {
		set.native.Height, set.native.Width = 0, 0
	}
	if c.description.Input, err = r.imageInput(set); err != nil {
		return err
	}
	if in := c.description.Input; r.ImageSize == 0 && max(in.Height, in.Width) > maxNativeSide {
		c.warn("the images all have %d x %d pixels and keep that size; data.image_size makes them smaller", in.Width, in.Height)
	}

	if len(deep) > 0 {
		r.applyPixelRange(&c.description)
		if err := r.checkDepth(ctx, c, deep); err != nil {
			return err
		}
	}

	spec := c.prepareSpec(slices.Collect(maps.Keys(sizes))...)
	spec.Skip, spec.Range = r.SkipUnreadable, c.description.PixelRange
	trainRows := c.labels.Info.TrainRows
	for i, order := range [][]int{scatter(trainRows), inOrder(len(paths))[trainRows:]} {
		for rows := range slices.Chunk(order, partImages) {
			c.parts = append(c.parts, part{upload: r.photoUpload(rows, paths, facts), prepare: spec})
		}
		if i == 0 {
			c.keepTrainingParts()
		}
	}
	return nil
}

// inspectPhotos takes the files in buckets of whole folders, each with a cache of its own, so that
// little of the cache is in memory at once.
func (r reader) inspectPhotos(ctx context.Context, paths []string) ([]photoFacts, error) {
	buckets := make([][]int32, cacheBuckets)
	for row, path := range paths {
		bucket := bucketOf(path)
		buckets[bucket] = append(buckets[bucket], int32(row))
	}
	facts, done := make([]photoFacts, len(paths)), 0
	for bucket, rows := range buckets {
		cache := r.photoCache(bucket)
		err := inspectRows(ctx, cache, rows, paths, facts)
		cache.Save() // also after an interruption, which then loses nothing
		if err != nil {
			return nil, err
		}
		if done += len(rows); done/reportImages > (done-len(rows))/reportImages {
			r.options.Log.Info("checking images", "done", done, "of", len(paths))
		}
	}
	return facts, nil
}

func bucketOf(path string) int {
	return int(crc32.ChecksumIEEE([]byte(filepath.Dir(path))) % cacheBuckets)
}

func (r reader) photoCache(bucket int) *fingerprint.Cache[photoFacts] {
	return fingerprint.Open[photoFacts](r.fingerprints(), "images", r.Path, bucket)
}

func inspectRows(ctx context.Context, cache *fingerprint.Cache[photoFacts], rows []int32, paths []string, facts []photoFacts) error {
	var readers errgroup.Group
	readers.SetLimit(max(runtime.GOMAXPROCS(0), 8)) // they often wait for the disk
	for _, row := range rows {
		if ctx.Err() != nil {
			break
		}
		readers.Go(func() error {
			var err error
			facts[row], err = cache.Get(paths[row:row+1], func() (photoFacts, error) { return inspectPhoto(paths[row]) })
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = failure.Err
			}
			if err != nil {
				facts[row] = photoFacts{Problem: err.Error()}
			}
			return nil
		})
	}
	return errors.Join(readers.Wait(), ctx.Err())
}

func inspectPhoto(path string) (photoFacts, error) {
	file, err := imaging.ReadFile(path)
	if err != nil {
		return photoFacts{}, err
	}
	f, err := imaging.Inspect(file)
	return photoFacts{Digest: sha256.Sum256(file), Height: int32(f.Height), Width: int32(f.Width), Deep: f.Deep}, err
}

func (r reader) photoUpload(rows []int, paths []string, facts []photoFacts) *job.Upload {
	digests := sha256.New()
	for _, row := range rows {
		digests.Write(facts[row].Digest[:])
	}
	pack := func(ctx context.Context, out job.Outputs) error {
		w := shard.NewWriter(out)
		for _, row := range rows {
			if facts[row].Problem != "" {
				w.Skip(int32(row))
				continue
			}
			file, err := imaging.ReadFile(paths[row])
			if err != nil || sha256.Sum256(file) != facts[row].Digest {
				r.photoCache(bucketOf(paths[row])).Forget()
				return changed(paths[row])
			}
			if err := w.Add(ctx, shard.Record{Row: int32(row), Name: paths[row], Data: file}); err != nil {
				return err
			}
		}
		return w.Close(ctx)
	}
	return &job.Upload{Key: uploadKey("images", rows, digests.Sum(nil)), Label: fmt.Sprintf("%d images", len(rows)), Pack: pack}
}
