# Generates each example's stubs from the protos, and builds it. See README.md.
PROTO ?= ../../proto
# Any Python with grpcio-tools and googleapis-common-protos, which hold protoc and google/api/*.proto.
PYTHON ?= ../../.venv/bin/python

FILES := $(patsubst $(PROTO)/%,%,$(wildcard $(PROTO)/waypost/v1/*.proto))
GOOGLE = $(shell $(PYTHON) -c 'from google.api import http_pb2 as m; print(m.__file__.rsplit("/", 3)[0])')
PROTOC = $(PYTHON) -m grpc_tools.protoc -I$(PROTO) -I"$(GOOGLE)"

# The protos name no Go package, so an M option for each file does.
GO_MODULE := example.com/counter
GO_OPTIONS := module=$(GO_MODULE) $(FILES:%=M%=$(GO_MODULE)/gen/waypostv1)

.PHONY: go go-debian go-stubs typescript

go: go-stubs
	cd go && go mod tidy && go build -o build/counter . && go test -c -o build/vectors .

# Downloads nothing: GOPATH mode, on Debian's Go libraries.
go-debian: export GO111MODULE := off
go-debian: export GOPATH := $(CURDIR)/go/build:/usr/share/gocode
go-debian: go-stubs
	mkdir -p go/build/src/$(GO_MODULE)
	ln -sfn "$(CURDIR)/go/gen" go/build/src/$(GO_MODULE)/gen
	cd go && go build -o build/counter . && go test -c -o build/vectors .

go-stubs:
	rm -rf go/gen
	$(PROTOC) --go_out=go $(GO_OPTIONS:%=--go_opt=%) --go-grpc_out=go $(GO_OPTIONS:%=--go-grpc_opt=%) $(FILES)

typescript:
	cd typescript && npm ci --ignore-scripts --no-audit --no-fund
	rm -rf typescript/src/gen && mkdir typescript/src/gen
	$(PROTOC) --plugin=typescript/node_modules/.bin/protoc-gen-ts_proto --ts_proto_out=typescript/src/gen \
		--ts_proto_opt=outputServices=grpc-js,env=node,importSuffix=.js,outputJsonMethods=false \
		$(FILES) google/rpc/status.proto google/rpc/error_details.proto
	cd typescript && npm run build
