#!/bin/sh
# Uses the last commit as a stranger would, in empty folders outside the checkout: once
# from a git URL and once from module zips. Each time it installs poolctl, and builds and
# runs programs that import pool and kube. KUBE_FLAGS are build flags for the latter: with
# those of kube's tests, Kubernetes is not compiled again.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
module=$(cd "$checkout" && go list -m)
commit=$(git -C "$checkout" rev-parse HEAD)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

dependencies=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOFLAGS='-mod=mod -trimpath' GOWORK=off GONOSUMDB=$module GOBIN

# consumer NAME MODULE@VERSION [FLAGS] builds and runs hack/testdata/NAME.
consumer() {
	mkdir "$1"
	cp "$checkout/hack/testdata/pooluser/main.go" "$1"
	cp "$checkout/hack/testdata/$1"/*.go "$1"
	(cd "$1" && go mod init "example.test/$1" 2>/dev/null && go get "$2" && GOFLAGS="$GOFLAGS ${3:-}" go run .)
}

# check FOLDER ROOT-VERSION KUBE-VERSION
check() {
	mkdir "$work/$1"
	cd "$work/$1"
	export GOMODCACHE=$work/$1/modules
	GOBIN=$work/$1/bin
	go install "$module/examples/poolctl@$2"
	specs=$checkout/examples/specs
	bin/poolctl simulate --from "$specs/uniform.yaml" --to "$specs/uniform-next.yaml" >/dev/null

	consumer pooluser "$module@$2"
	if (cd pooluser && go list -deps .) | grep -q azure-sdk-for-go; then
		echo "A program on pool and the fake compiles the Azure SDK." >&2
		exit 1
	fi
	consumer kubeuser "$module/kube@$3" "${KUBE_FLAGS:-}"
	echo "From $1: ok"
}

(
	export GOPROXY=$dependencies GONOPROXY=$module
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$checkout.insteadOf GIT_CONFIG_VALUE_0=https://$module
	check git "$commit" "$commit"
)

version() { (cd "$work/git/$1" && awk -v m="$2" '$1 == m {print $2} $2 == m {print $3}' go.mod | tail -n 1); }
root=$(version pooluser "$module")
kube=$(version kubeuser "$module/kube")
export GOPROXY=file://$work/git/modules/cache/download GOSUMDB=off
check zips "$root" "$kube"
