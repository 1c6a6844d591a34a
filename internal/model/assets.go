package model

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/modelfile"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// Asset is a file that the model reads while it is set up, such as a vocabulary.
type Asset struct {
	Edge graph.Edge // the string scalar to feed with Path
	Path string     // within the model's folder; the file may be missing, which matters only if it is read
}

// findAssets reads the listing of TF2, or else that of TF1. It throws.
func (m *Model) findAssets(meta *tfpb.MetaGraphDef, names names) []Asset {
	defs := meta.GetAssetFileDef()
	if len(defs) == 0 {
		for _, packed := range meta.GetCollectionDef()["saved_model_assets"].GetAnyList().GetValue() {
			def := &tfpb.AssetFileDef{}
			if tfpb.Unmarshal(packed.GetValue(), def) != nil {
				diag.Throwf("the list of assets is damaged")
			}
			defs = append(defs, def)
		}
	}
	var assets []Asset
	for _, def := range defs {
		assets = append(assets, Asset{
			Edge: names.tensor(def.GetTensorInfo().GetName(), "an asset"),
			Path: m.assetPath(def.GetFilename()),
		})
	}
	return assets
}

// assetPath keeps a model from naming other files on the machine, which would end up in its bundle.
func (m *Model) assetPath(name string) string {
	slashed := strings.ReplaceAll(name, `\`, "/")
	relative := filepath.Join("assets", filepath.FromSlash(slashed))
	if strings.HasPrefix(slashed, "/") || !filepath.IsLocal(relative) {
		diag.Throw(diag.Errorf("the asset path %q leaves the model's folder", name).
			WithHint("kiln reads only files inside the model; export it again with its assets"))
	}
	path := filepath.Join(m.folder(), relative)
	if target, err := realPath(path); err == nil {
		within, err := filepath.Rel(diag.Must(realPath(m.folder())), target)
		if err != nil || !filepath.IsLocal(within) {
			diag.Throw(diag.Errorf("the asset %q is a link that leaves the model's folder, to %s", name, target).
				WithHint("if you trust that file, copy the model with `cp -RL`, which replaces links with files"))
		}
	}
	return path
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// Files lists the files that Digest covers: the graph, the checkpoint, and the assets that exist.
func (m *Model) Files() []string {
	var assets []string
	for _, asset := range m.Assets {
		if _, err := os.Stat(asset.Path); err == nil {
			assets = append(assets, asset.Path)
		}
	}
	paths := []string{m.Path}
	if m.Checkpoint != nil {
		paths = append(paths, m.Checkpoint.Files()...)
	}
	return append(paths, slices.Compact(slices.Sorted(slices.Values(assets)))...)
}

// Digest identifies the model's files, wherever they lie. It is cheap: of the checkpoint it reads
// only the index, which holds a checksum of every tensor. It does not cover the Options.
func (m *Model) Digest() ([sha256.Size]byte, error) {
	parts := m.graphDigest[:]
	if m.Checkpoint != nil {
		parts = append(parts, m.Checkpoint.Digest[:]...)
	}
	digests := map[string][]byte{}
	for _, asset := range m.Assets {
		if digests[asset.Path] == nil {
			digest, err := fileDigest(asset.Path)
			if err != nil {
				return [sha256.Size]byte{}, diag.At(err, "%s", asset.Path)
			}
			digests[asset.Path] = digest
		}
		parts = append(parts, digests[asset.Path]...)
	}
	return sha256.Sum256(parts), nil
}

func fileDigest(path string) ([]byte, error) {
	file, _, err := modelfile.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return make([]byte, sha256.Size), nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), modelfile.Cause(err)
}
