// The builtin string-upcase as a plugin's function, so that only the boundary differs.
export default () => ({ name: "bench", functions: { upcase: (text: string) => text.toUpperCase() } });
