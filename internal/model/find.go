package model

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/modelfile"
)

// findGraphFile returns the file that a path stands for, and the version if it had to choose one.
func findGraphFile(path string) (file, version string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", "", modelfile.Cause(err)
	}
	if !info.IsDir() {
		return path, "", nil
	}
	if file := savedModelFileIn(path); file != "" {
		return file, "", nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", "", modelfile.Cause(err)
	}
	var newest uint64
	for _, entry := range entries {
		number, err := strconv.ParseUint(entry.Name(), 10, 64)
		if err != nil || number < newest {
			continue
		}
		if found := savedModelFileIn(filepath.Join(path, entry.Name())); found != "" {
			file, version, newest = found, entry.Name(), number
		}
	}
	if file == "" {
		return "", "", explainFolder(path, entries)
	}
	return file, version, nil
}

func savedModelFileIn(folder string) string {
	for _, name := range []string{"saved_model.pb", "saved_model.pbtxt"} {
		path := filepath.Join(folder, name)
		if _, err := os.Lstat(path); err == nil {
			return path
		}
	}
	return ""
}

// explainFolder says what a folder holds in place of a model.
func explainFolder(folder string, entries []os.DirEntry) error {
	if len(entries) == 0 {
		return diag.Errorf("the folder is empty").WithHint("a SavedModel's folder holds saved_model.pb and variables/")
	}
	err := diag.Errorf("the folder holds no saved_model.pb or saved_model.pbtxt, and no numbered version with one")
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		name := strings.TrimSuffix(entry.Name(), ".gz")
		if strings.HasSuffix(name, ".pb") || strings.HasSuffix(name, ".pbtxt") || savedModelFileIn(path) != "" {
			return err.WithHint("did you mean %s?", path)
		}
	}
	for _, entry := range entries {
		if format := foreignFormatOf(entry.Name(), nil); format != nil {
			return err.WithHint("%s is %s; %s", entry.Name(), format.name, format.remedy)
		}
	}
	return err.WithHint("give the folder that model.export() or tf.saved_model.save() wrote")
}
