#!/bin/sh
# Prints the folder that holds etcd, kube-apiserver, kube-controller-manager and
# kube-scheduler, for use as KUBEBUILDER_ASSETS. Installs them first if it must.
set -eu

kubernetes=1.34.3
etcd=3.4.16

missing() {
	for program in etcd kube-apiserver kube-controller-manager kube-scheduler; do
		[ -x "$1/$program" ] || printf ' %s' "$program"
	done
}

assets=${KUBEBUILDER_ASSETS:-}
if [ -z "$assets" ]; then
	prefix=$(cd "$(dirname "$0")/.." && pwd)/.tools/kubernetes-$kubernetes-etcd-$etcd
	assets=$prefix/bin
	if [ -n "$(missing "$assets")" ]; then
		if ! command -v micromamba >/dev/null; then
			echo "No control plane: install micromamba, or set KUBEBUILDER_ASSETS to a folder with$(missing "$assets")." >&2
			exit 1
		fi
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
			"kubernetes-server=$kubernetes" "etcd=$etcd" >&2
	fi
fi

if [ -n "$(missing "$assets")" ]; then
	echo "No control plane: $assets lacks$(missing "$assets")." >&2
	exit 1
fi
(cd "$assets" && pwd)
