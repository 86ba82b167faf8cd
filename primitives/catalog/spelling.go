package catalog

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/capdock/capdock/internal/names"
)

var imageSpelling = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/@-]*$`)

func imageReference(s string) (string, error) {
	const maxReference = 512 // a name, a tag and a digest
	if len(s) > maxReference || !imageSpelling.MatchString(s) || strings.Contains(s, "..") {
		return "", errors.New("must be an image reference, such as agent:1")
	}
	return s, nil
}

func hostname(s string) (string, error) {
	const maxHostname = 64 // the kernel's limit
	if len(s) > maxHostname || !isHostname(s) {
		return "", fmt.Errorf("must be a host name of at most %d bytes", maxHostname)
	}
	return s, nil
}

func objectName(s string) (string, error) {
	if !names.Valid(s) {
		return "", errors.New("must be " + names.Rule)
	}
	return s, nil
}

func networkName(s string) (string, error) {
	if has("host none default", strings.ToLower(s)) {
		return "", errors.New("must not be host, none or default, which are modes and not networks")
	}
	return objectName(s)
}

func subnet(s string) (string, error) {
	prefix, err := netip.ParsePrefix(s)
	if err != nil || prefix != prefix.Masked() {
		return "", errors.New("must be a subnet, such as 10.8.0.0/24")
	}
	return prefix.String(), nil
}

func size(s string) (int64, error) {
	var n Size
	err := n.UnmarshalText([]byte(s))
	return int64(n), err
}

func memoryLimit(s string) (int64, error) {
	const least = 6 << 20 // the engine's minimum
	n, err := size(s)
	if err != nil || n < least {
		return 0, errors.New("must be a size of at least 6m, such as 512m or 2g")
	}
	return n, nil
}

// count refuses 0, which the engine takes for no limit.
func count(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil || n < 1 || strconv.FormatInt(n, 10) != s {
		return 0, errors.New("must be a whole number from 1 to 2147483647")
	}
	return n, nil
}

// nanoCPUs reads cores, or thousandths of one, so that an int parameter can pick a fraction.
func nanoCPUs(s string) (int64, error) {
	const least, most = 0.01, 4096
	number, milli := strings.CutSuffix(s, "m")
	cores, err := strconv.ParseFloat(number, 64)
	if milli {
		cores /= 1000
	}
	if inRange := cores >= least && cores <= most; err != nil || !inRange {
		return 0, errors.New("must be a number of cores from 0.01 to 4096, such as 2, 0.5 or 500m")
	}
	return int64(math.Round(cores * 1e9)), nil
}
