package cloud_test

import (
	"testing"

	"github.com/azpool/azpool/cloud"
)

func TestHardwareKeyMatchesBothGenerations(t *testing.T) {
	const uid = "01020304-0506-0708-090a-0b0c0d0e0f10"
	for reported, same := range map[string]bool{
		"01020304-0506-0708-090A-0B0C0D0E0F10": true,
		"04030201-0605-0807-090a-0b0c0d0e0f10": true,
		"04030201-0605-0807-090a-0b0c0d0e0f11": false,
		"not a UUID":                           false,
		"":                                     false,
	} {
		if got := cloud.HardwareKey(reported) == cloud.HardwareKey(uid); got != same {
			t.Errorf("%q matches: %t", reported, got)
		}
	}
}
