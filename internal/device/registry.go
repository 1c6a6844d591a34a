package device

import "sync"

var drivers sync.Map // by target

// Register makes a driver available to the bundles that are loaded from now on. A package calls it
// when it is imported, so that a program links only the devices that it wants.
func Register(driver Driver) {
	for _, target := range driver.Targets {
		drivers.Store(target, driver)
	}
}

// DriverFor returns the driver that was registered last for a target.
func DriverFor(target string) (Driver, bool) {
	driver, ok := drivers.Load(target)
	if !ok {
		return Driver{}, false
	}
	return driver.(Driver), true
}
