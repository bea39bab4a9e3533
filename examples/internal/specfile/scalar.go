package specfile

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
)

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// setScalar fills out from text, or says why it cannot.
func setScalar(out reflect.Value, text string) (cause string) {
	switch {
	case out.Kind() == reflect.String:
		out.SetString(text)
	case out.Kind() == reflect.Bool:
		value, ok := booleans[strings.ToLower(strings.TrimSpace(text))]
		if !ok {
			return "must be true or false"
		}
		out.SetBool(value)
	case out.CanInt():
		// Tools that know only floats write 3 as 3.0.
		value, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, out.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return "is out of range"
		} else if err != nil {
			return "must be a whole number in plain digits"
		}
		out.SetInt(value)
	default:
		return "cannot be set from a file"
	}
	return ""
}
