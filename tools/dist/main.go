// Command dist writes kiln's release archives and their checksums. The same source and Go version give the same
// bytes. Its argument is the root of the repository, under which it fills the folder dist.
package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var defaultPlatforms = []string{
	"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64", "windows/arm64",
}

// completions names each shell's script as that shell expects.
var completions = [][2]string{{"bash", "kiln.bash"}, {"fish", "kiln.fish"}, {"powershell", "kiln.ps1"}, {"zsh", "_kiln"}}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: dist ROOT [OS/ARCH...]")
	}
	platforms := os.Args[2:]
	if len(platforms) == 0 {
		platforms = defaultPlatforms
	}
	if err := os.Chdir(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	if err := release(platforms); err != nil {
		log.Fatal(err)
	}
}

func release(platforms []string) error {
	versionText, err := goCommand(nil, "run", "-trimpath", "./cmd/kiln", "version")
	if err != nil {
		return err
	}
	version := strings.Fields(string(versionText))[1]
	shared, err := sharedFiles()
	if err != nil {
		return err
	}
	if err := os.MkdirAll("dist", 0o777); err != nil {
		return err
	}
	var checksums bytes.Buffer
	for _, platform := range platforms {
		name, archive, err := archiveFor(platform, version, shared)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		if err := os.WriteFile(filepath.Join("dist", name), archive, 0o666); err != nil {
			return err
		}
		fmt.Println(filepath.Join("dist", name))
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join("dist", "kiln_"+version+"_checksums.txt"), checksums.Bytes(), 0o666)
}

// sharedFiles returns what every archive holds besides the program.
func sharedFiles() (files []file, err error) {
	pages, err := filepath.Glob("docs/*.md")
	if err != nil {
		return nil, err
	}
	for _, path := range append([]string{"LICENSE", "README.md"}, pages...) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file{filepath.ToSlash(path), 0o644, data})
	}
	for _, shell := range completions {
		script, err := goCommand(nil, "run", "-trimpath", "./cmd/kiln", "completion", shell[0])
		if err != nil {
			return nil, err
		}
		files = append(files, file{"completions/" + shell[1], 0o644, script})
	}
	return files, nil
}

func archiveFor(platform, version string, shared []file) (name string, archive []byte, err error) {
	system, architecture, _ := strings.Cut(platform, "/")
	program, extension, pack := "kiln", ".tar.gz", packTar
	if system == "windows" {
		program, extension, pack = "kiln.exe", ".zip", packZip
	}
	binary, err := build(system, architecture)
	if err != nil {
		return "", nil, err
	}
	archive, err = pack(slices.Concat([]file{{program, 0o755, binary}}, shared))
	return fmt.Sprintf("kiln_%s_%s_%s%s", version, system, architecture, extension), archive, err
}

func build(system, architecture string) ([]byte, error) {
	folder, err := os.MkdirTemp("", "kiln-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	output := filepath.Join(folder, "kiln")
	settings := []string{"GOOS=" + system, "GOARCH=" + architecture, "GOAMD64=v1", "GOARM64=v8.0"}
	_, err = goCommand(settings, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -buildid=", "-o", output, "./cmd/kiln")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

func goCommand(settings []string, args ...string) ([]byte, error) {
	command := exec.Command("go", args...)
	command.Env, command.Stderr = slices.Concat(os.Environ(), []string{"CGO_ENABLED=0"}, settings), os.Stderr
	return command.Output()
}
