import { render } from 'preact';
import { App } from './app.js';
import { keepFocusNear } from './lib/focus.js';
import { listenForKeys } from './lib/keys.js';
import './styles/base.css';
import './styles/layout.css';
import './styles/session.css';
import './styles/workspace.css';

keepFocusNear();
listenForKeys();
render(<App />, document.body);
