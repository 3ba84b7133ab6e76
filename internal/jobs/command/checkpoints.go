package command

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"handoff/internal/jobs/job"
	"handoff/internal/jobs/workdir"
)

const (
	// maxCheckpointBytes bounds the folder, which passes through memory.
	maxCheckpointBytes = 4 << 30
	// stepBytes is the length of the number that comes before the folder's tar archive.
	stepBytes = 8
	// patience is how long an open file may hold a checkpoint up before the log says so.
	patience = time.Minute
	// temporary ends the names of files that are not yet part of a checkpoint.
	temporary = ".tmp"
)

// checkpoints keeps the job's folder of checkpoints in the store.
type checkpoints struct {
	env job.Env
	dir workdir.Dir

	step  int     // of the newest in the store; each one's is higher than the last
	saved []entry // what the folder held then
	since time.Time
}

// entry is a file or a link in the folder.
type entry struct {
	name     string
	size     int64
	modified int64
	link     string
}

func (c *checkpoints) list() (entries []entry, err error) {
	folder := os.DirFS(c.dir.Path(checkpointsFolder))
	err = fs.WalkDir(folder, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.HasSuffix(name, temporary) && d.IsDir():
			return fs.SkipDir
		case strings.HasSuffix(name, temporary) || d.Type()&^fs.ModeSymlink != 0:
			return nil
		}
		info, err := d.Info()
		if err == nil {
			link, _ := fs.ReadLink(folder, name) // it is empty for a file
			entries = append(entries, entry{name, info.Size(), info.ModTime().UnixNano(), link})
		}
		return err
	})
	return entries, err
}

// busy returns the name of a file that the program is still writing, or "".
func (c *checkpoints) busy() string {
	open := c.dir.Writing(checkpointsFolder)
	if i := slices.IndexFunc(open, func(name string) bool { return !strings.Contains(name+"/", temporary+"/") }); i >= 0 {
		return open[i]
	}
	return ""
}

// saveIfDue saves the folder once the interval has passed, at the first moment that it is whole.
func (c *checkpoints) saveIfDue(ctx context.Context, step int) error {
	if !c.env.CheckpointDue() {
		return nil
	}
	if entries, err := c.list(); err != nil || slices.Equal(entries, c.saved) {
		return nil //nolint:nilerr // the program is moving files, so the next look will do
	}
	name := c.busy()
	switch {
	case name == "":
		c.since = time.Time{}
		return c.save(ctx, step)
	case c.since.IsZero():
		c.since = time.Now()
	case time.Since(c.since) > patience:
		c.since = time.Now()
		c.env.Log().Warn("no checkpoint is saved while a file of it is open for writing; keep logs elsewhere", "file", name)
	}
	return nil
}

// save stores the folder, unless it is as it was last time or changes while it is read.
func (c *checkpoints) save(ctx context.Context, step int) error {
	entries, err := c.list()
	if err != nil || len(entries) == 0 || slices.Equal(entries, c.saved) {
		return nil //nolint:nilerr // as above
	}
	var size int64
	for _, e := range entries {
		size += e.size
	}
	if size > maxCheckpointBytes {
		c.saved = entries
		c.env.Log().Warn(fmt.Sprintf("the checkpoints hold %d MiB and are not saved, as the limit is %d; keep only the newest", size>>20, maxCheckpointBytes>>20))
		return nil
	}
	step = max(step, c.step+1)
	state := bytes.NewBuffer(make([]byte, 0, size+int64(len(entries)+2)<<11))
	state.Write(binary.BigEndian.AppendUint64(nil, uint64(step)))
	packErr := c.pack(state, entries)
	if after, _ := c.list(); !slices.Equal(entries, after) || c.busy() != "" {
		return nil
	}
	if packErr != nil {
		return fmt.Errorf("reading the command's checkpoints: %w", packErr)
	}
	c.step, c.saved = step, entries
	return c.env.Checkpoint(ctx, step, state.Bytes())
}

func (c *checkpoints) pack(to io.Writer, entries []entry) error {
	archive := tar.NewWriter(to)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Size: e.size, ModTime: time.Unix(0, e.modified), Format: tar.FormatPAX}
		if e.link != "" {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, e.link, 0
		}
		err := archive.WriteHeader(header)
		if err == nil && e.link == "" {
			err = copyFile(archive, c.dir.Path(checkpointsFolder, e.name))
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func copyFile(to io.Writer, name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(to, f)
	return err
}

// restore fills the folder from the store. Files keep their times, by which a program may find its newest.
func (c *checkpoints) restore(ctx context.Context) error {
	state, err := c.env.Resume(ctx)
	if err != nil || len(state) < stepBytes {
		return err
	}
	root, err := os.OpenRoot(c.dir.Path(checkpointsFolder))
	if err != nil {
		return err
	}
	defer root.Close()
	for archive := tar.NewReader(bytes.NewReader(state[stepBytes:])); err == nil; {
		err = restoreNext(root, archive)
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("restoring the command's checkpoints: %w", err)
	}
	c.step = int(binary.BigEndian.Uint64(state))
	c.saved, err = c.list()
	return err
}

func restoreNext(root *os.Root, archive *tar.Reader) error {
	header, err := archive.Next()
	if err != nil {
		return err
	}
	if err := root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeSymlink {
		return root.Symlink(header.Linkname, header.Name)
	}
	f, err := root.Create(header.Name)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, archive)
	return errors.Join(err, f.Close(), root.Chtimes(header.Name, header.ModTime, header.ModTime))
}
