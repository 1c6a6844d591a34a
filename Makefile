.PHONY: build demo test race lint generate

# kiln needs no C compiler. Only the race detector does.
export CGO_ENABLED := 0

SCRIPTS := $(shell find . -name '*.py' -not -path './build/*')

build:
	go build -trimpath -o bin/ ./cmd/kiln

# Compiles a small Keras model, and runs it from Go on digits that it was not trained on.
demo: build
	@mkdir -p build
	bin/kiln compile testdata/digits/model --batch 1,8 -o build/digits.kiln
	go run ./examples/digits build/digits.kiln testdata/digits

test:
	go test ./...

# The packages that many goroutines call at once.
race:
	CGO_ENABLED=1 go test -race ./runner/... ./internal/vm/... ./internal/bundle/...

# Needs golangci-lint, ruff, mypy and numpy, which .ci/run installs.
lint:
	go vet ./...
	golangci-lint run ./...
	ruff check $(SCRIPTS)
	mypy $(SCRIPTS)

# Regenerates the Go code beside every .proto file. A new schema needs only its go_package option.
generate:
	go -C tools tool protogen ..
