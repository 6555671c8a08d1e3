// The script that a page loads when offmain was installed without its loader, for example by micropip.

import { installPageScript } from "./transport/page-script.js";

installPageScript();
