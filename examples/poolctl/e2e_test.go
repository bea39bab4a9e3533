//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// client runs the built program against a server.
type client struct {
	t      *testing.T
	ctx    context.Context
	binary string
	access access
}

func (c client) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx, c.binary, append(args, "--endpoint", c.access.Endpoint, "--ca-file", c.access.CAFile)...)
	cmd.Env = []string{tokenVariable + "=" + c.access.Token}
	return cmd
}

func (c client) run(args ...string) outcome {
	var stdout, stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // The exit status tells.
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (c client) status(spec string) statusReport {
	c.t.Helper()
	return decode[statusReport](c.t, c.run("status", "-f", spec, "-o", "json").want(c.t, exitDone).stdout)
}

// interrupt signals an apply as soon as its progress shows a node that is up to date.
func (c client) interrupt(spec string, signal os.Signal) outcome {
	c.t.Helper()
	cmd := c.command("apply", "-f", spec, "--no-drain")
	progress := bufio.NewReader(start(c.t, cmd, cmd.StderrPipe))
	for line := ""; !strings.Contains(line, "up to date") || strings.Contains(line, " 0/"); {
		var err error
		if line, err = progress.ReadString('\n'); err != nil {
			c.t.Fatalf("apply ended early: %v", cmd.Wait())
		}
	}
	if err := cmd.Process.Signal(signal); err != nil {
		c.t.Fatal(err)
	}
	rest, _ := io.ReadAll(progress)
	_ = cmd.Wait() // The exit status tells.
	return outcome{status: cmd.ProcessState.ExitCode(), stderr: string(rest)}
}

func start(t *testing.T, cmd *exec.Cmd, pipe func() (io.ReadCloser, error)) io.Reader {
	t.Helper()
	output, err := pipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestAKilledApplyIsFinishedByTheNext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	c := client{t: t, ctx: ctx, binary: filepath.Join(t.TempDir(), "poolctl")}
	if out, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", c.binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	server := exec.CommandContext(ctx, c.binary, "serve", "--time-scale", "150", "-o", "json")
	server.Env = []string{"TMPDIR=" + t.TempDir()}
	printed := start(t, server, server.StdoutPipe)
	defer func() {
		_ = server.Process.Signal(os.Interrupt)
		if err := server.Wait(); err != nil {
			t.Errorf("serve: %v", err)
		}
		if _, err := os.Stat(c.access.CAFile); err == nil {
			t.Error("serve left its CA file behind")
		}
	}()
	if err := json.NewDecoder(printed).Decode(&c.access); err != nil {
		t.Fatal(err)
	}

	next := sample("uniform-next")
	c.run("apply", "-f", sample("uniform")).want(t, exitDone, "12 ready")
	c.interrupt(next, os.Kill)
	if n := c.status(next).Status.Counts; n.Outdated == 0 || n.Updated == 0 || n.Ready < 12 || n.Total > 15 {
		t.Fatalf("after the kill: %+v, want a pool in mid-rollout and within its budget", n)
	}
	c.interrupt(next, os.Interrupt).want(t, exitNotDone, "interrupted")
	c.run("apply", "-f", next, "--no-drain").want(t, exitDone)

	rolled := c.status(next)
	for _, member := range rolled.Members {
		if !strings.HasSuffix(string(member.Image), newVersion) {
			t.Errorf("%s is on %s", member.Name, member.Image)
		}
	}
	if n := rolled.Status.Counts; n.Updated != 12 || n.Total != 12 || len(rolled.Members) != 12 {
		t.Errorf("after the second apply: %+v", n)
	}
	c.run("delete", "-f", next, "--no-drain", "--yes").want(t, exitDone, "Deleted")
	c.run("import", string(rolled.Status.Resource)).want(t, exitNotDone, "not found")
}
