// Sends one mail with nodemailer, by implicit TLS: send_with_nodemailer.cjs PORT
const nodemailer = require("nodemailer");

nodemailer
  .createTransport({
    host: "localhost",
    port: Number(process.argv[2]),
    secure: true,
    auth: { user: "shop", pass: "key" },
  })
  .sendMail({
    from: "Shop <shop@shop.example>",
    to: "ada@example.com",
    bcc: "archive@shop.example",
    subject: "Bestellung №1042",
    text: "Grüße\n.\nBye",
    headers: { "X-Didsend-Id": "nodemailer" },
    attachments: [{ path: "invoice.pdf" }],
  });
