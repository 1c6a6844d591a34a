package snapshot

import (
	"path/filepath"

	"github.com/kiln-aot/kiln/internal/atomicfile"
)

// Save writes the snapshot to a file, from where it refers to the model or bundle at sourcePath.
func (s *Snapshot) Save(file, sourcePath string) error {
	saved := *s
	source := filepath.Join(realFolder(sourcePath), filepath.Base(sourcePath))
	if relative, err := filepath.Rel(realFolder(file), source); err == nil {
		source = relative
	}
	saved.Source.Path = filepath.ToSlash(source)
	return atomicfile.Write(file, saved.Write)
}

// Locate returns the path of the source of the snapshot in a file.
func (s Source) Locate(file string) string {
	path := filepath.FromSlash(s.Path)
	switch {
	case filepath.IsAbs(path):
		return path
	case filepath.IsLocal(path):
		return filepath.Join(filepath.Dir(file), path)
	}
	return filepath.Join(realFolder(file), path)
}

// realFolder returns the absolute path of the folder that holds a file, without links, so that ".." means its parent.
func realFolder(file string) string {
	folder := filepath.Dir(filepath.Clean(file))
	if absolute, err := filepath.Abs(folder); err == nil {
		folder = absolute
	}
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	return folder
}
