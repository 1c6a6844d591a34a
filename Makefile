.PHONY: build demo test test-arm64 race soak lint generate gpu-kit bench dist

# kiln needs no C compiler. Only the race detector does.
export CGO_ENABLED := 0

SCRIPTS := $(shell find . -name '*.py' -not -path './build/*')

build:
	go build -o bin/ ./cmd/kiln

# Compiles a small Keras model, and runs it from Go on digits that it was not trained on.
demo: build
	@mkdir -p build
	bin/kiln compile testdata/digits/model --batch 1,8 -o build/digits.kiln
	go run ./examples/digits build/digits.kiln testdata/digits

test:
	go test ./...

# Runs the tests of generated code as an arm64 program. Needs Debian's qemu-user and, since the tests can load
# NVIDIA's driver, its libc6-arm64-cross. .ci/run installs both.
test-arm64: ON_ARM64 = GOARCH=arm64 go test -short -exec 'qemu-aarch64 -L /usr/aarch64-linux-gnu'
test-arm64:
	$(ON_ARM64) -run 'Native|Huge' ./codegen
	$(ON_ARM64) ./internal/native ./internal/pool ./internal/device/cpu

# The packages that many goroutines call at once.
race:
	CGO_ENABLED=1 go test -race ./runner ./internal/vm/... ./internal/bundle/... ./internal/cuda \
		./internal/pool ./internal/device/cpu ./internal/worker

# Eight clients make 10,000 calls to a worker. `make test` runs a short form of it.
soak:
	CGO_ENABLED=1 go test -race ./internal/worker -run Soak -v -timeout 30m -soak-calls 10000

# Needs golangci-lint, ruff, mypy and numpy, which .ci/run installs.
lint:
	go vet ./...
	go vet -tags simcuda ./cmd/kiln
	golangci-lint run ./...
	cd tools && go vet ./... && golangci-lint run ./...
	ruff check $(SCRIPTS)
	mypy $(SCRIPTS)

# Builds what bench/gpu.py needs on a machine that has a GPU but no Go: kiln, and the tests that use a card.
GPU_TESTS = $(shell go list -f '{{.Dir}} {{.TestImports}} {{.XTestImports}}' ./... | \
	sed -n 's|^$(CURDIR)/\([^ ]*\) .*/cudatest.*|\1|p')

gpu-kit:
	rm -rf build/gpu-kit
	go build -trimpath -tags cuda -ldflags=-s -o build/gpu-kit/ ./cmd/kiln
	for package in $(GPU_TESTS); do \
		go test -c -trimpath -ldflags=-s -o build/gpu-kit/tests/$$package.test ./$$package || exit; \
	done
	gzip -r build/gpu-kit/tests

# Installs TensorFlow and the peers from conda-forge, makes the models, and prints the table of docs/performance.md.
# BENCH holds more flags for bench/compare.py.
bench: build
	bench/run $(BENCH)

# Writes the release archives and their checksums to dist. PLATFORMS, such as linux/amd64, limits them.
dist:
	go -C tools run ./dist .. $(PLATFORMS)

# Regenerates the Go code beside every .proto file. A new schema needs only its go_package option.
generate:
	go -C tools tool protogen ..
