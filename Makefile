.PHONY: generate

# Regenerates the Go code beside every .proto file. A new schema needs only its go_package option.
generate:
	go -C tools tool protogen ..
