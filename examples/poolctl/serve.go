package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/azpool/azpool/cloud/armsim"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/examples/internal/simulation"
)

const shutdownGrace = 2 * time.Second

var clusterPattern = regexp.MustCompile(`^([\w.()-]+)/([\w-]+)(?:@(\d+\.\d+(?:\.\d+)?))?$`)

type serveFlags struct {
	listen, subscription, location string
	scale                          float64
	seed                           uint64
	clusters, faults               []string
	output                         output
}

// access is what a client needs to reach the server.
type access struct {
	Endpoint     string `json:"endpoint"`
	CAFile       string `json:"caFile"`
	Token        string `json:"token"`
	Subscription string `json:"subscription"`
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the simulator as ARM, over TLS on loopback",
		Long: `Serve the simulator as Azure Resource Manager, over TLS on loopback, for programs in
any language. It prints its endpoint, CA file, token and subscription, and accepts
any api-version. Every resource group, subnet and size that a request names exists.
All is held in memory, and is gone when the server stops.`,
		Args: cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:0", "loopback `IP:PORT`; port 0 picks a free one")
	flags.Float64Var(&f.scale, "time-scale", 1, "simulated seconds in a real one; poolctl's other commands keep pace")
	flags.StringVar(&f.subscription, "subscription", uuid.Nil.String(), "`ID` of the simulated subscription")
	flags.StringArrayVar(&f.clusters, "aks-cluster", nil, "add an AKS cluster, as `GROUP/NAME[@VERSION]`; may be repeated")
	flags.StringVar(&f.location, "location", "westeurope", "`region` of the AKS clusters")
	flags.StringArrayVar(&f.faults, "fault", nil, "a fault, as `NAME[=ARG]`, such as throttle=0.1; may be repeated")
	flags.Uint64Var(&f.seed, "seed", 1, "decides every random draw")
	f.output.register(cmd, "text")
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command) error {
	address, err := netip.ParseAddrPort(strings.Replace(f.listen, "localhost:", "127.0.0.1:", 1))
	if err != nil || !address.Addr().IsLoopback() {
		return badInputf("--listen must be a loopback address with a port, such as 127.0.0.1:8443")
	}
	sim, err := f.newWorld()
	if err != nil {
		return badInput(err)
	}
	certificate, ca, err := newCertificate(address.Addr().AsSlice())
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "poolctl-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()

	a := access{"https://" + listener.Addr().String(), filepath.Join(folder, "ca.pem"), rand.Text(), sim.Subscription()}
	if err := os.WriteFile(a.CAFile, ca, 0o600); err != nil {
		return err
	}
	if err := f.output.print(cmd, a, func(t *text) {
		t.linef("endpoint: %s", a.Endpoint)
		t.linef("ca-file: %s", a.CAFile)
		t.linef("token: %s", a.Token)
		t.linef("subscription: %s", a.Subscription)
	}); err != nil {
		return err
	}
	cmd.PrintErrf("\nServing at %g times real time; Ctrl-C stops. In another shell:\n  %s=TOKEN poolctl apply -f SPEC.yaml --endpoint %s --ca-file %s\n",
		f.scale, tokenVariable, a.Endpoint, a.CAFile)
	return serveUntilDone(cmd.Context(), listener, &http.Server{
		Handler:           inScaledTime(sim, f.scale, armsim.New(sim, &armsim.Options{Token: a.Token})),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		ReadHeaderTimeout: requestTimeout,
		ErrorLog:          log.New(cmd.ErrOrStderr(), "", 0),
	})
}

func (f *serveFlags) newWorld() (*fake.Cloud, error) {
	var errs []error
	if !validScale(f.scale) {
		errs = append(errs, fmt.Errorf("--time-scale must be above 0 and at most %d", maxTimeScale))
	}
	if id, err := uuid.Parse(f.subscription); err != nil || !strings.EqualFold(id.String(), f.subscription) {
		errs = append(errs, fmt.Errorf("--subscription %q is not a UUID", f.subscription))
	}
	sim := fake.New(&fake.Options{Seed: f.seed, Subscription: f.subscription, Start: time.Now().UTC().Truncate(time.Second)})
	for _, cluster := range f.clusters {
		if parts := clusterPattern.FindStringSubmatch(cluster); parts != nil {
			sim.AddCluster(parts[1], parts[2], f.location, cmp.Or(parts[3], simulation.DefaultKubernetesVersion))
		} else {
			errs = append(errs, fmt.Errorf("--aks-cluster %q is not of the form GROUP/NAME or GROUP/NAME@1.33", cluster))
		}
	}
	for _, text := range f.faults {
		fault, err := fake.ParseFault(text)
		sim.Inject(fault)
		errs = append(errs, err)
	}
	return sim, errors.Join(errs...)
}

// inScaledTime lets the world catch up with the clock before each request.
func inScaledTime(sim *fake.Cloud, scale float64, next http.Handler) http.Handler {
	clock := newScaledClock(sim.Now(), scale)
	var advancing sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		advancing.Lock()
		sim.Advance(max(0, clock.Now().Sub(sim.Now())))
		advancing.Unlock()
		clock.advertise(w.Header())
		if r.Method != http.MethodHead || r.URL.Path != "/" {
			next.ServeHTTP(w, r)
		}
	})
}

func serveUntilDone(ctx context.Context, listener net.Listener, server *http.Server) error {
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close()
	}
	<-failed
	return nil
}
