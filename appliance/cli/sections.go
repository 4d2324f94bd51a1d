package cli

import (
	"github.com/sluice/sluice/appliance/internal/bundle/keeper"
	"github.com/sluice/sluice/appliance/internal/cluster"
	"github.com/sluice/sluice/appliance/internal/console"
	"github.com/sluice/sluice/appliance/internal/control"
	"github.com/sluice/sluice/appliance/internal/firmware"
	"github.com/sluice/sluice/appliance/internal/node"
	"github.com/sluice/sluice/appliance/internal/serial"
	"github.com/sluice/sluice/appliance/internal/site"
)

// siteOptions says what a sluice.yaml may hold: the node's keys, and the
// sections of the services around it.
func siteOptions() site.Options {
	o := node.SiteOptions()
	o.Sections = append(o.Sections, keeper.Section, control.Section, console.Section, cluster.Section, serial.Section, firmware.Section)
	return o
}
