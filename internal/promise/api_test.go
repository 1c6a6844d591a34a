package promise_test

import (
	"flag"
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/kiln-aot/kiln/internal/promise"
)

var update = flag.Bool("update", false, "add the new parts of the API to testdata/api.txt")

const module = "github.com/kiln-aot/kiln/"

func TestTheAPIOnlyGrows(t *testing.T) {
	listed, err := packages.Load(&packages.Config{Mode: packages.NeedName}, module+"...")
	require.NoError(t, err)
	var public []string
	for _, p := range listed {
		if p.Name != "main" && !strings.Contains(p.PkgPath, "/internal/") {
			public = append(public, p.PkgPath)
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, public...)
	require.NoError(t, err)
	var lines []string
	for _, p := range loaded {
		require.Empty(t, p.Errors)
		prefix := strings.TrimPrefix(p.PkgPath, module) + ": "
		lines = append(lines, prefix+"package "+p.Name)
		for _, name := range p.Types.Scope().Names() {
			for _, line := range describe(p.Types.Scope().Lookup(name)) {
				lines = append(lines, prefix+line)
			}
		}
	}
	// No other module can name an internal type, and so none can use what takes one.
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "internal/") })
	promise.Keep(t, "testdata/api.txt", lines, *update)
}

func describe(object types.Object) []string {
	if !object.Exported() {
		return nil
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), typeText(object.Type()), object.Val())}
	case *types.Func:
		return []string{"func " + object.Name() + signatureText(object.Signature())}
	case *types.TypeName:
		return describeType(object)
	}
	return []string{"var " + object.Name() + " " + typeText(object.Type())}
}

func describeType(object *types.TypeName) (lines []string) {
	name := "type " + object.Name()
	if record, ok := object.Type().Underlying().(*types.Struct); ok {
		lines = append(lines, name+" struct")
		for i := range record.NumFields() {
			if field := record.Field(i); field.Exported() {
				// A tag names the field in JSON, which is a promise too.
				lines = append(lines, strings.TrimSpace(
					fmt.Sprintf("%s field %s %s %s", name, field.Name(), typeText(field.Type()), record.Tag(i))))
			}
		}
	} else {
		lines = append(lines, name+" "+typeText(object.Type().Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if function := method.Obj().(*types.Func); function.Exported() {
			lines = append(lines, name+" method "+function.Name()+signatureText(function.Signature()))
		}
	}
	return lines
}

// signatureText leaves out the names of parameters, which may change.
func signatureText(signature *types.Signature) string {
	list := func(tuple *types.Tuple) string {
		var parts []string
		for v := range tuple.Variables() {
			parts = append(parts, typeText(v.Type()))
		}
		return strings.Join(parts, ", ")
	}
	params := list(signature.Params())
	if signature.Variadic() {
		params += "..."
	}
	return fmt.Sprintf("(%s) (%s)", params, list(signature.Results()))
}

func typeText(t types.Type) string {
	return types.TypeString(t, func(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) })
}
