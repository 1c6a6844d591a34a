package replay

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/model"
	"github.com/kiln-aot/kiln/internal/snapshot"
	"github.com/kiln-aot/kiln/savedmodel"
	"github.com/kiln-aot/kiln/tensor"
)

// Callee is what making a snapshot needs to know of a signature, and can learn without running it.
type Callee struct {
	Signature       string
	Inputs, Outputs map[string]tensor.Spec
	Optional        map[string]bool // by input
	Source          snapshot.Source // without its path
}

// SourceOf returns what a bundle's provenance says of its model.
func SourceOf(provenance bundle.Provenance) snapshot.Source {
	options := provenance.Options
	return snapshot.Source{
		Digest: provenance.ModelDigest, Tags: strings.FieldsFunc(options["tags"], func(r rune) bool { return r == ',' }),
		Precision: options["precision"], StrictMath: options["strict-math"] != "",
	}
}

// DescribeBundle describes a signature of the bundle in a file. An empty key means what it does to the runner.
func DescribeBundle(path, key string) (*Callee, error) {
	b, err := bundle.Open(path)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	var keys []string
	for _, signature := range b.Signatures {
		if signature.Key == cmp.Or(key, bundle.DefaultSignature) || key == "" && len(b.Signatures) == 1 {
			callee := &Callee{
				Signature: signature.Key, Inputs: specsOf(signature.Inputs), Outputs: specsOf(signature.Outputs),
				Optional: map[string]bool{}, Source: SourceOf(b.Provenance),
			}
			for _, port := range signature.Inputs {
				callee.Optional[port.Key] = port.Default != nil
			}
			callee.Source.IsBundle = true
			return callee, nil
		}
		keys = append(keys, signature.Key)
	}
	return nil, diag.At(diag.Errorf("the bundle has no signature %q", cmp.Or(key, bundle.DefaultSignature)).
		WithHint("choose one of %s with --signature", diag.List(keys)), "%s", path)
}

func specsOf(ports []bundle.Port) map[string]tensor.Spec {
	specs := map[string]tensor.Spec{}
	for _, port := range ports {
		specs[port.Key] = port.Spec
	}
	return specs
}

// DescribeModel describes a signature of a model that was opened with the given options.
func DescribeModel(source *savedmodel.Model, options savedmodel.Options, signature savedmodel.Signature,
) (_ *Callee, err error) {
	defer diag.Catch(&err)
	m := model.Unwrap(source)
	callee := &Callee{
		Signature: signature.Key, Inputs: signature.Inputs, Outputs: signature.Outputs, Optional: map[string]bool{},
		Source: snapshot.Source{
			Digest: fmt.Sprintf("sha256:%x", diag.Must(m.Digest())),
			Tags:   m.Tags, Feeds: options.Feeds, Fetches: options.Fetches,
		},
	}
	for _, port := range diag.Must(m.Signature(signature.Key)).Inputs {
		callee.Optional[port.Key] = port.Default != nil
	}
	return callee, nil
}
