// Package kubetest runs a real Kubernetes control plane on loopback, with a
// stand-in for the kubelets, for tests of node pool controllers.
//
// It needs etcd, kube-apiserver, kube-controller-manager and kube-scheduler in the
// folder that the environment variable KUBEBUILDER_ASSETS names.
package kubetest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startTimeout is generous, for machines that are busy with other tests.
const startTimeout = 3 * time.Minute

// ControlPlane is envtest's etcd and API server, with the scheduler and the
// controllers that give workloads and disruption budgets their meaning.
type ControlPlane struct {
	// Config is an administrator's.
	Config *rest.Config

	env      *envtest.Environment
	dir      string
	programs []*exec.Cmd
}

// Start starts a control plane and installs the CRDs in the given files or
// folders. The caller must stop it.
func Start(crds ...string) (*ControlPlane, error) {
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	if assets == "" {
		return nil, errors.New("kubetest: KUBEBUILDER_ASSETS must name a folder with etcd, kube-apiserver, kube-controller-manager and kube-scheduler")
	}
	plane := &ControlPlane{env: &envtest.Environment{
		CRDDirectoryPaths:        crds,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: startTimeout},
		ErrorIfCRDPathMissing:    true,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: startTimeout,
		ControlPlaneStopTimeout:  time.Minute,
	}}
	plane.env.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none")
	if err := plane.start(assets); err != nil {
		return nil, fmt.Errorf("kubetest: %w", errors.Join(err, plane.Stop()))
	}
	return plane, nil
}

func (p *ControlPlane) start(assets string) (err error) {
	if p.Config, err = p.env.Start(); err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp("", "kubetest"); err != nil {
		return err
	}
	kubeconfig := filepath.Join(p.dir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, p.env.KubeConfig, 0o600); err != nil {
		return err
	}
	for _, command := range [][]string{
		{"kube-controller-manager", "--controllers=disruption,replicaset,deployment,daemonset,statefulset"},
		{"kube-scheduler"},
	} {
		program := exec.Command(filepath.Join(assets, command[0]), append(command[1:],
			"--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=200")...)
		if err := program.Start(); err != nil {
			return err
		}
		p.programs = append(p.programs, program)
	}
	return nil
}

// Stop ends every program and removes their files.
func (p *ControlPlane) Stop() error {
	var errs []error
	for _, program := range p.programs {
		errs = append(errs, program.Process.Kill())
		// It reports the kill.
		_ = program.Wait()
	}
	p.programs = nil
	return errors.Join(append(errs, p.env.Stop(), os.RemoveAll(p.dir))...)
}
