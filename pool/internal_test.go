package pool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The file sets every field that a release has stored, so a renamed one fails this test.
func TestStoredMemoIsReadBackWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/memo.json")
	if err != nil {
		t.Fatal(err)
	}
	m, lost := readMemo(Status{Version: statusVersion, Memo: string(text)})
	var stored, rewritten any
	if lost != "" || json.Unmarshal(text, &stored) != nil || json.Unmarshal([]byte(m.String()), &rewritten) != nil {
		t.Fatalf("lost: %q, rewritten: %s", lost, m)
	}
	if diff := cmp.Diff(stored, rewritten); diff != "" {
		t.Errorf("memo (-stored +rewritten):\n%s", diff)
	}
}

func TestMemoOfTheLargestSpecIsNotTakenForDamaged(t *testing.T) {
	m := memo{Home: "home", Named: map[string]time.Time{}}
	for i := range maxNames {
		m.Named[fmt.Sprintf("%0*d", 2*maxText, i)] = time.Unix(1e9, 1).UTC()
		m.Deferred = append(m.Deferred, strings.Repeat("n", 64))
	}
	if _, lost := readMemo(Status{Memo: m.String()}); lost != "" {
		t.Error(lost)
	}
}

func FuzzMemo(f *testing.F) {
	text, err := os.ReadFile("testdata/memo.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Add(bytes.Replace(text, []byte(`"failures": 2`), []byte(`"failures": 9000000000000000000`), 1))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, lost := readMemo(Status{Memo: string(text)})
		if lost != "" && m.String() != (memo{}).String() {
			t.Fatalf("a lost memo leaves %s", m)
		}
		now := time.Unix(1e9, 0)
		m.rewind(now)
		if until := m.Backoff.until(); until.After(now.Add(longestBackoff)) {
			t.Fatalf("backs off until %v", until)
		}
	})
}

func FuzzWindow(f *testing.F) {
	f.Add("0 2 * * SAT", "4h", "Europe/Berlin", uint32(0))
	f.Add("*/15 22-23 29 FEB ?", "1m", "", uint32(86400))
	f.Add("CRON_TZ=", "90s", "../etc", uint32(1))
	f.Add("30 2 * * *", "1h", "Australia/Lord_Howe", uint32(1<<24))
	f.Fuzz(func(t *testing.T, start, length, zone string, seconds uint32) {
		parsed, err := Window{Start: start, Duration: Duration(length), TimeZone: zone}.parse()
		if err != nil {
			return
		}
		now, windows := time.Unix(1_800_000_000+int64(seconds>>4), 0), []schedule{parsed}
		if opens := nextOpening(windows, now); !opens.IsZero() && (!opens.After(now) || !nextOpening(windows, opens).IsZero()) {
			t.Fatalf("at %v it is to open at %v, and does not", now, opens)
		}
	})
}

func TestLedgerTagIsReadOrIgnored(t *testing.T) {
	if l, ok := parseLedger("3,1577836800000000001,2"); !ok || l.baseline != 3 || l.added != 2 || !l.after.Equal(time.Unix(1577836800, 1)) {
		t.Errorf("read %+v, %t", l, ok)
	}
	for _, text := range []string{"", "3", "3,0", "-1,0,0", "3,0,-1", "three,0,0"} {
		if l, ok := parseLedger(text); ok {
			t.Errorf("%q reads as %+v", text, l)
		}
	}
}

func FuzzLedger(f *testing.F) {
	f.Add("3,1577836800000000000,1")
	f.Add("+0,-1,00 more")
	f.Fuzz(func(t *testing.T, text string) {
		l, ok := parseLedger(text)
		again, _ := parseLedger(fmt.Sprintf("%d,%d,%d", l.baseline, l.after.UnixNano(), l.added))
		if l.baseline < 0 || l.added < 0 || ok && again != l {
			t.Fatalf("%q reads as %+v, and then as %+v", text, l, again)
		}
	})
}

func TestVersionsCompareByTheNumbersThatBothHave(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		want int
	}{
		{"1.33", "1.33.5", 0}, {"1.9", "1.10", -1}, {"1.30", "1.3", 1}, {"v1.33.5+build.7", "1.33.4", 1}, {"", "1.33", 0}, {"latest", "1.33", 0},
	} {
		if got := compareVersions(tc.a, tc.b); got != tc.want {
			t.Errorf("compareVersions(%q, %q) = %d, want %d", tc.a, tc.b, got, tc.want)
		}
	}
}

func FuzzVersions(f *testing.F) {
	f.Add("1.33", "v1.33.5+build")
	f.Add("1..2", "99999999999999999999.1")
	f.Fuzz(func(t *testing.T, a, b string) {
		if compareVersions(a, a) != 0 || compareVersions(a, b) != -compareVersions(b, a) {
			t.Fatalf("%q and %q do not compare consistently", a, b)
		}
	})
}
