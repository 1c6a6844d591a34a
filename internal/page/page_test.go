package page_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/compiler"
	"github.com/kiln-aot/kiln/internal/graphtest"
	"github.com/kiln-aot/kiln/savedmodel"
)

const markup, escaped = "</script><b>x", "&lt;/script&gt;&lt;b&gt;x"

// render returns the page of a model with two clusters and host ops between them. All its text is markup.
func render(t *testing.T) string {
	model, err := savedmodel.Open(graphtest.Write(t, t.TempDir(), `
		x = Placeholder dtype=f32 shape=[4,4]
		`+markup+` = MatMul x f32[4,4]:~1
		scaled = Softmax `+markup+`
		{script} = AsString scaled
		number = StringToNumber {script}
		y = Tanh number`), savedmodel.Options{})
	require.NoError(t, err)
	defer model.Close()
	var file, page bytes.Buffer
	options := compiler.Options{Targets: []string{"arm64"}, Labels: map[string]string{markup: "<!--"}}
	_, err = compiler.Compile(t.Context(), model, options, &file)
	require.NoError(t, err)
	bundle, err := artifacts.Load(file.Bytes())
	require.NoError(t, err)
	require.NoError(t, bundle.WriteHTML(&page, markup))
	return page.String()
}

var dataElement = regexp.MustCompile(`id="data">(.*)</script>`)

func TestNamesAreOnlyData(t *testing.T) {
	page := render(t)
	assert.NotContains(t, page, "<b>")
	assert.NotContains(t, page, "<!--")
	assert.Equal(t, 2, strings.Count(page, "</script"))
	assert.Contains(t, page, `content="default-src 'none'; script-src 'sha256-`)

	var data struct {
		Graphs []struct {
			Nodes []struct {
				Name, Kind, Types string
				Inputs            []int
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(dataElement.FindStringSubmatch(page)[1]), &data))
	nodes := data.Graphs[0].Nodes
	var chain []string
	for n := nodes[len(nodes)-1]; ; n = nodes[n.Inputs[0]] {
		if chain = append(chain, n.Kind+" "+n.Name); len(n.Inputs) == 0 {
			break
		}
	}
	assert.Equal(t, []string{
		"port y", "compiled y", "host number", "host {script}", "compiled scaled", "compiled " + markup, "port x",
	}, chain)
	assert.Equal(t, "float32[4,4]", nodes[1].Types)
}

func TestInABrowser(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil || testing.Short() {
		t.Skip("it needs chromium, and a few seconds")
	}
	path := filepath.Join(t.TempDir(), "page.html")
	require.NoError(t, os.WriteFile(path, []byte(render(t)), 0o666))
	for tab, want := range map[string]string{"Graph": ">" + escaped + "</text>", "Arena": ">" + escaped + "</a>"} {
		// Chromium's helpers may outlive it for a moment, and would trip the removal of a t.TempDir.
		profile, err := os.MkdirTemp("", "kiln-browser")
		require.NoError(t, err)
		defer os.RemoveAll(profile)
		args := strings.Fields("--headless --dump-dom --disable-gpu --disable-quic --no-first-run --disable-sync " +
			"--disable-background-networking --disable-component-update")
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox") // without which it refuses to start as root
		}
		dom, err := exec.Command(browser, append(args, "--user-data-dir="+profile, "file://"+path+"#"+tab)...).Output()
		require.NoError(t, err)
		assert.True(t, bytes.Contains(dom, []byte(want)), "the %s tab shows the name as text", tab)
		assert.True(t, bytes.Contains(dom, []byte(`<h1 id="title">`+escaped+"</h1>")))
		assert.False(t, bytes.Contains(dom, []byte("<b>")))
	}
}
