package specfile

import (
	"errors"
	"reflect"
	"strconv"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/pool"
	"github.com/azpool/azpool/rollout"
)

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// constants are the values that a file may spell in any letter case. One that is
// not among them is left for Spec.Validate to judge.
var constants = []any{
	pool.KindUniform, pool.KindFlexible, pool.KindMachines, pool.KindAKS,
	rollout.Oldest, rollout.Newest,
	cloud.Linux, cloud.Windows,
	cloud.CachingNone, cloud.CachingReadOnly, cloud.CachingReadWrite,
	cloud.CacheDisk, cloud.ResourceDisk, cloud.NVMeDisk,
	cloud.TrustedLaunch, cloud.ConfidentialVM,
	cloud.EvictDelete, cloud.EvictDeallocate,
	cloud.DiagnosticsOff, cloud.DiagnosticsManaged, cloud.DiagnosticsStorageAccount,
	cloud.TargetNIC, cloud.TargetPublicIP,
	cloud.ModeUser, cloud.ModeSystem,
}

// setScalar fills out from text, or says why it cannot.
func setScalar(out reflect.Value, text string) (cause string) {
	switch {
	case out.Kind() == reflect.String:
		out.SetString(canonical(out.Type(), text))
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

func canonical(t reflect.Type, text string) string {
	for _, constant := range constants {
		if value := reflect.ValueOf(constant); value.Type() == t && strings.EqualFold(value.String(), strings.TrimSpace(text)) {
			return value.String()
		}
	}
	return text
}
