package rollout_test

import (
	"encoding/json"
	"testing"

	"github.com/azpool/azpool/rollout"
)

func TestAmountResolves(t *testing.T) {
	for _, tc := range []struct {
		amount          rollout.Amount
		total, up, down int
	}{
		{"", 50, 0, 0}, {"0", 50, 0, 0}, {rollout.Count(3), 1, 3, 3}, {" 7 ", 0, 7, 7},
		{rollout.Percent(25), 50, 13, 12}, {"25 %", 8, 2, 2}, {"1%", 1, 1, 0},
		{"0%", 50, 0, 0}, {"100%", 1000, 1000, 1000}, {"25%", 0, 0, 0},
	} {
		up, upErr := tc.amount.RoundUp(tc.total)
		down, downErr := tc.amount.RoundDown(tc.total)
		if up != tc.up || down != tc.down || upErr != nil || downErr != nil {
			t.Errorf("%q of %d = %d (%v) up and %d (%v) down, want %d and %d", tc.amount, tc.total, up, upErr, down, downErr, tc.up, tc.down)
		}
	}
}

func TestAmountRefusesWhatIsNoCountOrPercentage(t *testing.T) {
	for _, amount := range []rollout.Amount{"-1", "-1%", "101%", "2.5", "2.5%", "%", "5%%", "ten", "1e3", "0x10", "100001", "99999999999999999999", " "} {
		if n, err := amount.RoundUp(10); err == nil {
			t.Errorf("%q resolves to %d", amount, n)
		}
	}
}

func TestAmountInJSON(t *testing.T) {
	for _, tc := range []struct{ in, out string }{
		{`3`, `3`}, {`"3"`, `3`}, {`"25%"`, `"25%"`}, {`"03"`, `"03"`}, {`2.5`, `"2.5"`}, {`"ten"`, `"ten"`}, {`null`, `""`},
	} {
		var amount rollout.Amount
		if err := json.Unmarshal([]byte(tc.in), &amount); err != nil {
			t.Fatalf("%s: %v", tc.in, err)
		}
		if out, _ := json.Marshal(amount); string(out) != tc.out {
			t.Errorf("%s comes back as %s, want %s", tc.in, out, tc.out)
		}
	}
	for _, text := range []string{`true`, `{}`, `[1]`} {
		if err := json.Unmarshal([]byte(text), new(rollout.Amount)); err == nil {
			t.Errorf("%s is taken for an amount", text)
		}
	}
}

func FuzzAmount(f *testing.F) {
	for _, seed := range []string{`3`, `"25%"`, `"100 %"`, `-0`, `1e9`, `"+5"`, `null`} {
		f.Add([]byte(seed), uint16(50))
	}
	f.Fuzz(func(t *testing.T, data []byte, total uint16) {
		var amount, again rollout.Amount
		if json.Unmarshal(data, &amount) != nil {
			return
		}
		text, err := json.Marshal(amount)
		if err != nil || json.Unmarshal(text, &again) != nil || again != amount {
			t.Fatalf("%q is written as %s (%v) and read as %q", amount, text, err, again)
		}
		up, upErr := amount.RoundUp(int(total))
		down, downErr := amount.RoundDown(int(total))
		if (upErr == nil) != (downErr == nil) || down < 0 || up < down || up > down+1 {
			t.Fatalf("%q of %d = %d (%v) up and %d (%v) down", amount, total, up, upErr, down, downErr)
		}
	})
}
