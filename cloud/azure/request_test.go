package azure

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/azpool/azpool/cloud"
)

// pageAnswer lists instances, and links to the next page unless next is zero.
func pageAnswer(next int, names ...string) answer {
	entries := []any{}
	for _, name := range names {
		entries = append(entries, map[string]any{"id": instanceOf(name)})
	}
	body := map[string]any{"value": entries}
	if next > 0 {
		body["nextLink"] = fmt.Sprintf("%s%s/virtualMachines?page=%d", publicOrigin, setID, next)
	}
	return answer{body: toJSON(body)}
}

func TestOddRepliesAreErrors(t *testing.T) {
	for _, body := range []string{
		"", "{}", "null", "[]", "<html>Sign in</html>", `{"value":null}`, `{"value":{}}`, `{"value":[null]}`, `{"value":[{}]}`,
		`{"value":[{"name":"a"}]}`, `{"value":[{"id":7}]}`, `{"value":[`, `{"value":[]} x`, `{"id":"x","value":[{"id":"x"}]}`,
		`{"error":{"code":"ResourceNotFound"}}`,
		fmt.Sprintf(`{"id":%q,"properties":{},"value":[{"id":%[1]q,"properties":{}}]}`, idOf("Microsoft.Web/sites", "a")),
	} {
		reads, _ := everyCall(t.Context(), newRig(t, answer{body: body}).Cloud)
		delete(reads, "Poll")
		for name, call := range reads {
			if err := call(); !errors.Is(err, cloud.UnknownOutcome) {
				t.Errorf("%s of %q: got %v", name, body, err)
			}
		}
	}
}

func TestAnHTMLPageIsNotAnAcceptedWrite(t *testing.T) {
	_, writes := everyCall(t.Context(), newRig(t, answer{body: "<html>Sign in</html>"}).Cloud)
	for name, call := range writes {
		if err := call(); !errors.Is(err, cloud.UnknownOutcome) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAListGoesPastEmptyPagesAndRepeats(t *testing.T) {
	r := newRig(t, pageAnswer(2), pageAnswer(3, "0", "4"), pageAnswer(4), pageAnswer(0, "4", "5"))
	var names []string
	for _, vm := range must(r.ListInstances(t.Context(), setID)) {
		names = append(names, vm.Name)
	}
	equal(t, "instances", names, []string{"web_0", "web_4", "web_5"})
}

func TestAListIsWholeOrAnError(t *testing.T) {
	for name, second := range map[string]answer{
		"loop": pageAnswer(2, "1"), "500": {status: 500}, "404": armError(404, "NotFound", ""),
		"stale token": armError(400, "InvalidParameter", ""), "no value": {body: "{}"},
	} {
		r := newRig(t, pageAnswer(2, "0"), second)
		if vms, err := r.ListInstances(t.Context(), setID); vms != nil || !errors.Is(err, cloud.UnknownOutcome) || len(r.sent) != 2 {
			t.Errorf("%s: got %v and %v after %d requests", name, vms, err, len(r.sent))
		}
	}
}

func TestAnEndlessListIsRefused(t *testing.T) {
	r := newRig(t)
	r.serve = func(*http.Request) answer { return pageAnswer(len(r.sent) + 1) }
	_ = wantKind(t, errOf(r.ListInstances(t.Context(), setID)), cloud.UnknownOutcome)
	equal(t, "requests", len(r.sent), maxPages)
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestAnEndlessReplyIsRefused(t *testing.T) {
	for _, status := range []int{200, 404} {
		body := &endless{}
		c := must(New(subscription, credential{}, &Options{Client: over(transportFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: status, Body: io.NopCloser(body)}, nil
		}))}))
		if err := wantKind(t, errOf(c.GetVM(t.Context(), vmID)), cloud.UnknownOutcome); !strings.Contains(err.Message, "64 MiB") || body.read > maxReplyBytes+1 {
			t.Errorf("got %v after %d bytes", err, body.read)
		}
	}
}
