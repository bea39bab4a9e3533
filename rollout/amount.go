package rollout

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Amount is a count, such as "3", or a percentage of the replicas, such as "25%".
// The empty Amount is unset and resolves to zero. In JSON a count may be a number.
type Amount string

// maxAmount is far above any pool, and keeps the arithmetic from overflowing.
const maxAmount = 100_000

// Count returns the amount of n machines.
func Count(n int) Amount { return Amount(strconv.Itoa(n)) }

// Percent returns the amount of n percent.
func Percent(n int) Amount { return Count(n) + "%" }

// RoundUp resolves the amount against total, rounding a percentage up.
func (a Amount) RoundUp(total int) (int, error) { return a.resolve(total, 99) }

// RoundDown resolves the amount against total, rounding a percentage down.
func (a Amount) RoundDown(total int) (int, error) { return a.resolve(total, 0) }

func (a Amount) resolve(total, bias int) (int, error) {
	if a == "" {
		return 0, nil
	}
	digits, percent := strings.CutSuffix(strings.TrimSpace(string(a)), "%")
	n, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil || n < 0 || n > maxAmount:
		return 0, fmt.Errorf("%.40q is neither a count from 0 to %d nor a whole percentage", string(a), maxAmount)
	case !percent:
		return n, nil
	case n > 100:
		return 0, fmt.Errorf("%d%% is more than 100%%", n)
	}
	return (total*n + bias) / 100, nil
}

// MarshalJSON writes a count as a number, as Kubernetes does.
func (a Amount) MarshalJSON() ([]byte, error) {
	if n, err := strconv.Atoi(string(a)); err == nil && Count(n) == a {
		return []byte(a), nil
	}
	return json.Marshal(string(a))
}

// UnmarshalJSON takes a number or a string. The value is checked when it is
// resolved, so that one bad object does not break the list that holds it.
func (a *Amount) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*a = Amount(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(a))
}
